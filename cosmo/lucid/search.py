"""Writing a wake step so that an unsolved task's programs are the likeliest ones that have not failed yet."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from torch import Tensor

from cosmo.model.decode import Completion
from cosmo.model.draws import trainers_pick
from cosmo.model.engine import shapes_sampling
from cosmo.model.forks import Forks, following

if TYPE_CHECKING:
    from cosmo.trainer import CosmoTrainer


class Searcher:
    """It takes two passes. The first writes each unsolved task's greedy program, and the second takes its forks."""

    def __init__(self, trainer: "CosmoTrainer") -> None:
        self.trainer = trainer
        args = trainer.args
        if args.use_vllm or trainer.tools or trainer.rollout_func or shapes_sampling(args):
            raise ValueError(
                "The search of `lucid` does not support vLLM, tools, a rollout_func, top_p, top_k, min_p, "
                "repetition_penalty or generation_kwargs. The arm 'lucid-no-search' does."
            )

    def __call__(self, prompts: list[list[int]]) -> None:
        rollout = self.trainer.rollout
        cases = [self.trainer.memory.case(row) for row in rollout.inputs]
        unsolved = defaultdict(list)  # rows, by task and prompt
        for row, case in enumerate(cases):
            if not case.fix:
                unsolved[id(case), *prompts[row]].append(row)
        groups = list(unsolved.values())

        # The forks are found anew at each visit, since the policy has moved since the last.
        forks = [Forks() for _ in groups]
        greedy, hidden = self._write([prompts[rows[0]] for rows in groups], forks)
        branches: dict[int, Forks] = {}
        for place, rows in enumerate(groups):
            failed = cases[rows[0]].failed
            if greedy[place].ids not in failed:
                rollout.add_completions([rows.pop(0)], [greedy[place]], hidden if hidden is None else hidden[[place]])
            branches |= zip(rows, forks[place].untaken(failed), strict=False)
        rollout.branched |= {*rollout.completions, *branches}

        rest = [row for row in range(len(prompts)) if row not in rollout.completions]
        rollout.add_completions(rest, *self._write([prompts[row] for row in rest], [branches.get(row) for row in rest]))

    def _write(self, prompts: list[list[int]], forks: Sequence[Forks | None]) -> tuple[list[Completion], Tensor | None]:
        """A row with no forks is sampled: its task is solved, or they have run out."""
        if not prompts:
            return [], None
        pick = following(forks, trainers_pick(self.trainer.args, len(prompts), as_stock=False))
        return self.trainer.engine.sample(self.trainer.model, prompts, pick)
