"""Writing a wake step so that no graded program is spent on a text that has already failed.

It is sampling without replacement (Shi et al., arXiv 2002.09067), by the probabilities that were noted at the time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from cosmo.model.draws import draw_tokens
from cosmo.model.engine import shapes_sampling

if TYPE_CHECKING:
    from cosmo.trainer import CosmoTrainer

LEAST = 1e-9  # rounding must not close a path that is only unlikely


@dataclass
class Node:
    """A beginning that some failures share."""

    odds: float = 1.0  # of its last token, given those before
    untried: float = 0.0  # the probability, from here, of a program that has not failed yet
    children: dict[int, "Node"] = field(default_factory=dict)


def tree(failures: Sequence[tuple[list[int], list[float]]]) -> Node:
    root = Node()
    for ids, logps in failures:  # the latest come last, so theirs are the probabilities that stay
        path = [root]
        for token, logp in zip(ids, logps, strict=True):
            path.append(path[-1].children.setdefault(token, Node()))
            path[-1].odds = math.exp(logp)
        for node in reversed(path[:-1]):
            node.untried = max(LEAST, 1 - sum(child.odds * (1 - child.untried) for child in node.children.values()))
    return root


class Searcher:
    def __init__(self, trainer: "CosmoTrainer") -> None:
        self.trainer = trainer
        args = trainer.args
        if args.use_vllm or trainer.tools or trainer.rollout_func or shapes_sampling(args):
            raise ValueError(
                "The search of `lucid` does not support vLLM, tools, a rollout_func, top_p, top_k, min_p, "
                "repetition_penalty or generation_kwargs. The arm 'lucid-no-search' does."
            )

    def __call__(self, prompts: list[list[int]]) -> None:
        trainer = self.trainer
        cases = [trainer.memory.case(row) for row in trainer.rollout.inputs]
        trees = {id(case): tree(case.failures) for case in cases if case.failures}
        roots: dict[int, Node | None] = {row: trees[id(case)] for row, case in enumerate(cases) if case.failures}
        # A task's first program is the greedy one: the likeliest to pass, and the least change to rehearse.
        unseen = {id(case): row for row, case in enumerate(cases) if not (case.failures or case.fix)}
        roots |= dict.fromkeys(unseen.values())
        written = trainer.engine.sample(trainer.model, prompts, Walk(roots))
        trainer.rollout.add_completions(list(range(len(prompts))), *written)
        trainer.rollout.branched |= set(roots)


class Walk:
    """Picks tokens. A row with a tree follows it until it takes a token that no failure took, then goes on greedily.

    A row whose tree is None is greedy from the start. Any other row is sampled plainly.
    """

    def __init__(self, roots: dict[int, Node | None]) -> None:
        self.at: dict[int, Node | None] = dict(roots)  # by row; None once it has left its tree

    def __call__(self, logps: Tensor, rows: Tensor, lengths: Tensor) -> Tensor:
        uniform = torch.rand(len(rows), 1)
        tokens = draw_tokens(logps, uniform)
        exits: dict[int, list[int]] = {}  # by node: two rows that left by one token would write one program
        for place, row in enumerate(rows.tolist()):
            node = self.at.get(row)
            if node:
                taken = exits.setdefault(id(node), [])
                token = _draw(logps[place], node, taken, uniform[place])
                if token not in node.children:
                    taken.append(token)
                tokens[place], self.at[row] = token, node.children.get(token)
            elif row in self.at:
                tokens[place] = logps[place].argmax()
        return tokens


def _draw(logps: Tensor, node: Node, barred: list[int], uniform: Tensor) -> int:
    left = logps.clone()
    left[list(node.children)] += logps.new_tensor([child.untried for child in node.children.values()]).log()
    left[barred] = -torch.inf
    if left.isinf().all():  # in a vocabulary of a few tokens, every one may have been tried
        left = logps
    return int(draw_tokens(left.log_softmax(dim=-1)[None], uniform[None]))
