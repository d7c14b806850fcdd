"""From log-probabilities to tokens."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import pad

from cosmo.model.decode import Pick
from cosmo.model.head import probabilities

if TYPE_CHECKING:  # evaluating needs no TRL, which is slow to import
    from trl import GRPOConfig

SPAN = 256  # tokens whose probabilities are summed together, in a large vocabulary
LIKELIEST = 256  # a nucleus nearly always lies within these


def draw_tokens(logps: Tensor, uniform: Tensor) -> Tensor:
    """A token for each row, given a column of draws from [0, 1). The rows need not be normalised."""
    odds, uniform = probabilities(logps), uniform.to(logps.device)
    if odds.shape[1] <= 4 * SPAN:
        return _invert(odds, uniform)[0][:, 0]
    # A running total over the whole vocabulary is slow, so find the span first, and then the token within it.
    if odds.shape[1] % SPAN:
        odds = pad(odds, (0, -odds.shape[1] % SPAN))
    spans = odds.unflatten(1, (-1, SPAN))
    span, rest = _invert(spans.sum(dim=-1), uniform)
    within = spans.gather(1, span[:, :, None].expand(-1, 1, SPAN))[:, 0]
    return (span * SPAN + _invert(within, rest)[0])[:, 0]


def _invert(odds: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor]:
    """The entry in which each draw falls, and how far into it, from 0 to 1."""
    totals = odds.cumsum(dim=-1)
    whole = totals[:, -1:]
    marks = torch.minimum(uniform * whole, whole * (1 - 2**-23))  # rounding must not carry one past the last entry
    entry = torch.searchsorted(totals, marks, right=True).clamp(max=odds.shape[1] - 1)
    size = odds.gather(1, entry)
    return entry, ((marks - totals.gather(1, entry) + size) / size).clamp(min=0)


def truncate(logps: Tensor, top_k: int | None, top_p: float, min_p: float | None) -> Tensor:
    """With -inf for the tokens that `generate` would rule out, by the same rules in the same order."""
    if top_k:
        least = logps.topk(min(top_k, logps.shape[1])).values[:, -1:]
        logps = logps.masked_fill(logps < least, -torch.inf).log_softmax(dim=-1)
    if top_p < 1:
        logps = _nucleus(logps, top_p, LIKELIEST)
    if min_p:
        odds = probabilities(logps)
        logps = logps.masked_fill(odds < min_p * odds.amax(dim=-1, keepdim=True), -torch.inf)
    return logps


def _nucleus(logps: Tensor, top_p: float, count: int) -> Tensor:
    """Sorting a whole vocabulary takes longer than the model does, so only rows that need it are looked at further."""
    values, tokens = logps.topk(min(count, logps.shape[1]))
    totals = values.exp().cumsum(dim=-1)
    values[:, 1:].masked_fill_(totals[:, :-1] >= top_p, -torch.inf)
    kept = torch.full_like(logps, -torch.inf).scatter_(1, tokens, values)
    wider = totals[:, -1] < top_p
    if count < logps.shape[1] and wider.any():
        kept[wider] = _nucleus(logps[wider], top_p, 16 * count)
    return kept


def trainers_pick(args: "GRPOConfig", rows_in_batch: int, as_stock: bool) -> Pick:
    """With `as_stock`, a seed gives stock TRL's samples, at the price of a random number for every token and row."""

    def pick(logps: Tensor, rows: Tensor, lengths: Tensor) -> Tensor:
        logps = truncate(logps, args.top_k, args.top_p, args.min_p)
        if not as_stock:
            return draw_tokens(logps, torch.rand(len(rows), 1, device=logps.device))
        odds = logps.new_ones(rows_in_batch, logps.shape[1])  # `generate` draws for finished rows too
        return torch.multinomial(odds.index_copy_(0, rows, logps.exp()), 1)[rows, 0]

    return pick


def seeded_pick(draws: Tensor, temperature: float, top_p: float = 1.0) -> Pick:
    """Each row has its own uniform draws, so a sample does not depend on the batch that it falls in. NaN is greedy."""

    def pick(logps: Tensor, rows: Tensor, lengths: Tensor) -> Tensor:
        if temperature == 0:
            return logps.max(dim=-1).indices
        uniform = draws[rows.cpu(), lengths.cpu(), None]
        tokens, is_greedy = draw_tokens(truncate(logps, None, top_p, None), uniform.nan_to_num()), uniform[:, 0].isnan()
        tokens[is_greedy] = logps[is_greedy].max(dim=-1).indices
        return tokens

    return pick
