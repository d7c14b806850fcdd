"""Sampling with each prompt computed once, rows that are alike so far computed once, and finished rows dropped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from cosmo.model import drafts
from cosmo.model.forest import Forest, Ids
from cosmo.model.head import entropy, logits_of, to_logps
from cosmo.model.kv_cache import Cache
from cosmo.model.lower import LowerOutputs
from cosmo.model.network import Attend, Network

#: (log-probabilities of some unfinished rows, those rows' numbers, how many tokens each has) -> a token for each
Pick = Callable[[Tensor, Tensor, Tensor], Tensor]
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
    in_step: bool = False,
) -> tuple[list[Completion], Tensor]:
    """A completion for each prompt, and the mean of the final hidden states that predicted its tokens.

    With `in_step`, no row gets ahead: `pick` always has all the unfinished ones.
    """
    distinct = {prompt: number for number, prompt in enumerate(dict.fromkeys(map(tuple, prompts)))}
    forest = Forest(network, list(distinct), [[]] * len(distinct))
    cache = Cache(forest, len(network.layers), len(prompts), new_tokens + drafts.LONGEST, network.dtype)
    split = network.frozen_layers if lower else 0

    def run(tokens: list[int], positions: list[int], attend: Attend) -> tuple[Tensor, Tensor]:
        below = network.run(network.embed(tokens), positions, attend, slice(split))
        return below, network.run(below, positions, attend, slice(split, None))

    trunks, hidden = run(forest.tokens, forest.positions, cache.read)
    below, hidden = None, hidden[network.tensor([trunk[-1] for trunk in forest.trunks])]
    completions = [Completion() for _ in prompts]
    pooled = hidden.new_zeros(len(prompts), network.width)
    branches = hidden.new_empty(len(prompts), new_tokens if split else 0, network.width)
    path_of = {row: distinct[tuple(prompt)] for row, prompt in enumerate(prompts)}  # of each unfinished row
    guesses: list[list[int]] = [[] for _ in distinct]  # on each path, after its last token
    while True:
        hidden = network.norm(hidden)
        logits, rows, width = logits_of(network, hidden), list(path_of), len(guesses[0]) + 1
        for ahead in range(width):
            numbers, places = network.tensor(rows), network.tensor([path_of[row] * width + ahead for row in rows])
            lengths = network.tensor([len(completions[row].ids) for row in rows])
            pooled.index_add_(0, numbers, hidden[places])
            if split and below is not None:
                branches[numbers, lengths - 1] = below[places]
            logps = to_logps(network, logits.index_select(0, places), temperature)
            record(completions, rows, pick(logps, numbers, lengths), logps)
            for row in rows:
                if ends(completions[row].ids) or len(completions[row].ids) == new_tokens:
                    del path_of[row]
            rows = [row for row in rows if row in path_of]
            rows = [row for row in rows if guesses[path_of[row]][ahead : ahead + 1] == completions[row].ids[-1:]]
            if not rows:
                break
        if not path_of:
            break
        moves = {row: (path, len(completions[row].ids), completions[row].ids[-1]) for row, path in path_of.items()}
        path_of = dict(zip(moves, cache.advance(list(moves.values())), strict=True))
        leaders = [row for _, row in sorted({path: row for row, path in path_of.items()}.items())]  # one for each path
        count = 0 if in_step else drafts.room(network, len(leaders))
        guesses = [drafts.guess([*prompts[row], *completions[row].ids], count) if count else [] for row in leaders]
        tokens = [
            token for row, more in zip(leaders, guesses, strict=True) for token in (completions[row].ids[-1], *more)
        ]
        below, hidden = run(tokens, cache.lay_out(count + 1), cache.write)
    if lower and split:
        for prompt, completion, branch in zip(prompts, completions, branches, strict=True):
            trunk, written = forest.trunks[distinct[tuple(prompt)]], completion.ids[:-1]
            lower.keep(network, prompt, written, trunks[trunk.start : trunk.stop], branch[: len(written)])
    return completions, pooled / network.tensor([[len(completion.ids)] for completion in completions])


def record(completions: list[Completion], rows: list[int], tokens: Tensor, logps: Tensor) -> None:
    """Add a token to each of these rows."""
    chosen, entropies = logps.gather(1, tokens[:, None])[:, 0], entropy(logps)
    for row, token, logp, doubt in zip(rows, tokens.tolist(), chosen.tolist(), entropies.tolist(), strict=True):
        completions[row].ids.append(token)
        completions[row].logps.append(logp)
        completions[row].entropies.append(doubt)
