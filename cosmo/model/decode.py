"""Sampling with each prompt computed once, rows that are alike so far computed once, and finished rows dropped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from cosmo.model.forest import Forest, Ids
from cosmo.model.head import all_logps, entropy
from cosmo.model.kv_cache import Cache, settle
from cosmo.model.lower import LowerOutputs
from cosmo.model.network import Attend, Network

#: (log-probabilities of the unfinished rows, those rows' numbers, the step) -> a token for each
Pick = Callable[[Tensor, Tensor, int], Tensor]
#: Whether a completion's latest token ends it
Ends = Callable[[list[int]], bool]


@dataclass
class Completion:
    ids: list[int] = field(default_factory=list)
    logps: list[float] = field(default_factory=list)
    entropies: list[float] = field(default_factory=list)


@torch.inference_mode()
def decode(
    network: Network,
    prompts: Sequence[Ids],
    new_tokens: int,
    temperature: float,
    pick: Pick,
    ends: Ends,
    lower: LowerOutputs | None = None,
) -> tuple[list[Completion], Tensor]:
    """A completion for each prompt, and the mean of the final hidden states that predicted its tokens."""
    distinct = {prompt: number for number, prompt in enumerate(dict.fromkeys(map(tuple, prompts)))}
    forest = Forest(network, list(distinct), [[]] * len(distinct))
    cache = Cache(forest, len(network.layers), len(prompts), new_tokens)
    split = network.frozen_layers if lower else 0

    def run(tokens: list[int], positions: list[int], attend: Attend) -> tuple[Tensor, Tensor]:
        below = network.run(network.embed(tokens), positions, attend, slice(split))
        return below, network.run(below, positions, attend, slice(split, None))

    trunks, hidden = run(forest.tokens, forest.positions, cache.read)
    hidden = hidden[network.tensor([trunk[-1] for trunk in forest.trunks])]
    completions = [Completion() for _ in prompts]
    pooled = hidden.new_zeros(len(prompts), network.width)
    branches = hidden.new_empty(len(prompts), new_tokens if split else 0, network.width)
    rows = list(range(len(prompts)))  # those that are unfinished...
    paths = [distinct[tuple(prompt)] for prompt in prompts]  # ...and each one's place in the cache
    for step in range(new_tokens):
        hidden = network.norm(hidden)
        numbers, places = network.tensor(rows), network.tensor(paths)
        pooled.index_add_(0, numbers, hidden[places])
        by_path = all_logps(network, hidden, temperature)
        logps = by_path.index_select(0, places)
        record(completions, rows, pick(logps, numbers, step), logps, entropy(by_path)[places])
        going = [index for index, row in enumerate(rows) if not ends(completions[row].ids)]
        if step == new_tokens - 1 or not going:
            break
        going = [going[index] for index in settle(going)]
        moves = [(paths[index], completions[rows[index]].ids[-1]) for index in going]
        rows = [rows[index] for index in going]
        tokens, paths = cache.advance(moves)
        below, hidden = run(tokens, cache.positions(), cache.write)
        if split:
            branches[network.tensor(rows), step] = below[network.tensor(paths)]
    if lower and split:
        for prompt, completion, branch in zip(prompts, completions, branches, strict=True):
            trunk, written = forest.trunks[distinct[tuple(prompt)]], completion.ids[:-1]
            lower.keep(network, prompt, written, trunks[trunk.start : trunk.stop], branch[: len(written)])
    return completions, pooled / network.tensor([[len(completion.ids)] for completion in completions])


def record(completions: list[Completion], rows: list[int], tokens: Tensor, logps: Tensor, entropies: Tensor) -> None:
    """Add a token to each of these rows."""
    chosen = logps.gather(1, tokens[:, None])[:, 0]
    for row, token, logp, doubt in zip(rows, tokens.tolist(), chosen.tolist(), entropies.tolist(), strict=True):
        completions[row].ids.append(token)
        completions[row].logps.append(logp)
        completions[row].entropies.append(doubt)
