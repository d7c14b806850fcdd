"""Scoring completions with no padding, shared tokens computed once, and the LM head on completion tokens alone."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cosmo.model import activated
from cosmo.model.anatomy import Model, fits
from cosmo.model.forest import Forest, Ids
from cosmo.model.head import chosen_logps, entropy
from cosmo.model.lower import LowerOutputs
from cosmo.model.network import Network


def token_logps(
    model: Model, prompts: Sequence[Ids], completions: Sequence[Ids], temperature: float = 1.0
) -> tuple[Tensor, Tensor]:
    """The log-probability and the entropy at each completion token, all rows end to end. No row may be empty."""
    if fits(model):
        return score(Network(model), prompts, completions, temperature)
    logits = []
    for prompt, ids in zip(prompts, completions, strict=True):  # a row that is scored alone needs no padding
        row = torch.tensor([[*prompt, *ids]], device=model.device)
        logits.append(model(input_ids=row, **activated.offsets(model, 1, len(ids))).logits[0, len(prompt) - 1 : -1])
    logps = (torch.cat(logits).float() / temperature).log_softmax(dim=-1)
    return logps[range(len(logps)), [token for ids in completions for token in ids]], entropy(logps.detach())


def score(
    network: Network,
    prompts: Sequence[Ids],
    completions: Sequence[Ids],
    temperature: float,
    lower: LowerOutputs | None = None,
) -> tuple[Tensor, Tensor]:
    written = [completion[:-1] for completion in completions]  # the last token predicts nothing
    forest = Forest(network, prompts, written)
    if lower and network.frozen_layers:
        hidden, layers = lower.of(network, forest, prompts, written), slice(network.frozen_layers, None)
    else:
        hidden, layers = network.embed(forest.tokens), slice(None)
    hidden = network.run(hidden, forest.positions, forest.attend, layers)

    # Where each completion token is predicted. Rows that have been alike so far have it in common.
    places = []
    for trunk, branch in zip(forest.trunks, forest.branches, strict=True):
        places += [trunk[-1], *branch]
    distinct = {place: number for number, place in enumerate(dict.fromkeys(places))}
    hidden = network.norm(hidden[network.tensor(list(distinct))])
    tokens = [token for completion in completions for token in completion]
    return chosen_logps(network, hidden, [distinct[place] for place in places], tokens, temperature)
