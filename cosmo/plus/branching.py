"""Writing a wake step in two halves: where the first half of a group fails, the rest branch off its failures."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cosmo.model.decode import Completion, Pick
from cosmo.model.engine import shapes_sampling
from cosmo.model.sampler import draw_tokens

SLIP = math.log(0.4)  # a token that was less likely than this is taken for a slip


class Brancher:
    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer
        args = trainer.args
        rows = args.per_device_train_batch_size * args.steps_per_generation
        for problem, found in {
            "vLLM, tools or a rollout_func": args.use_vllm or trainer.tools or trainer.rollout_func,
            "top_p, top_k, min_p, repetition_penalty or generation_kwargs": shapes_sampling(args),
            "groups that span processes": rows % args.num_generations,
        }.items():
            if found:
                raise ValueError(f"Branching does not support {problem}. The arm 'plus-no-branching' does.")

    def __call__(self, prompts: list[list[int]]) -> None:
        rollout, size = self.trainer.rollout, self.trainer.args.num_generations
        groups = [range(start, start + size) for start in range(0, len(prompts), size)]
        half = size // 2
        early = [row for group in groups for row in group[:half]]
        self._write(prompts, dict.fromkeys(early))
        passed = self.trainer.grade_early(early)
        late: dict[int, list[int] | None] = {}
        for group in groups:
            if any(passed[row] for row in group[:half]):
                late |= dict.fromkeys(group[half:])
            else:
                failures = [rollout.completions[row] for row in group[:half]]
                late |= zip(group[half:], forks(failures, size - half), strict=True)
        self._write(prompts, late)

    def _write(self, prompts: list[list[int]], fork_by_row: dict[int, list[int] | None]) -> None:
        trainer, rows = self.trainer, list(fork_by_row)
        written = trainer.engine.sample(trainer.model, [prompts[row] for row in rows], pick([*fork_by_row.values()]))
        trainer.rollout.add_completions(rows, *written)
        trainer.rollout.branched |= {row for row in rows if fork_by_row[row]}


def forks(failures: Sequence[Completion], count: int) -> list[list[int] | None]:
    """`count` different forks, from the failures in turn. A fork is a failure's tokens up to the one to leave.

    The first slip is tried first, since all that follows it is suspect. With no slip, the least likely token is.
    """
    chosen: list[list[int] | None] = []
    for index in range(count):
        failure = failures[index % len(failures)]
        places = sorted(range(len(failure.ids)), key=lambda place: (max(failure.logps[place], SLIP), place))
        candidates = (failure.ids[: place + 1] for place in places)
        chosen.append(next((fork for fork in candidates if fork not in chosen), None))
    return chosen


def pick(row_forks: Sequence[list[int] | None]) -> Pick:
    """A row with a fork follows it, may not take its last token, and goes on greedily. Any other row is sampled."""

    def choose(logps: Tensor, rows: Tensor, step: int) -> Tensor:
        tokens = draw_tokens(logps, torch.rand(len(rows), 1)).tolist()
        likeliest = logps.topk(2).indices.tolist()
        for place, row in enumerate(rows.tolist()):
            fork = row_forks[row]
            if fork:
                best, second = likeliest[place]
                if step < len(fork) - 1:
                    tokens[place] = fork[step]
                else:
                    tokens[place] = second if fork[step:] == [best] else best
        return torch.tensor(tokens, device=logps.device)

    return choose
