"""Sampling from a policy outside training. A seed gives the same samples on the fast path and the plain one."""

from collections.abc import Callable, Iterator, Sequence

import torch
from transformers import PreTrainedTokenizerBase

from cosmo.host.machine import give_back_memory
from cosmo.model import stock
from cosmo.model.anatomy import Model, causal_lm, fits
from cosmo.model.decode import Completion, Ends, decode
from cosmo.model.draws import seeded_pick
from cosmo.model.forks import Forks, following
from cosmo.model.network import Network

PROMPT_BYTES = 2**29  # the keys and values of a batch's prompts stay under this...
WRITTEN_BYTES = 2**31  # ...and those of its rows under this, were all to reach the limit. Most end long before
GPU_FACTOR = 2  # a GPU gains more from a large batch
MAX_ROWS = 256


def ending(tokenizer: PreTrainedTokenizerBase, eos_ids: Sequence[int], stop_strings: Sequence[str]) -> Ends:
    reach = max(map(len, stop_strings), default=0)  # a token holds at least one character

    def ends(ids: list[int]) -> bool:
        if ids[-1] in eos_ids:
            return True
        tail = tokenizer.decode(ids[-reach:]) if reach else ""
        return any(stop in tail for stop in stop_strings)

    return ends


@torch.no_grad()
def sample(
    model: Model,
    tokenizer: PreTrainedTokenizerBase,
    prompts: Sequence[str],
    new_tokens: int,
    temperature: float = 1.0,
    stop_strings: Sequence[str] = (),
    seed: int = 0,
    fast: bool = True,
    on_batch: Callable[[int], object] = lambda rows: None,
    top_p: float = 1.0,
    streams: Sequence[int] = (),
    forks: Sequence[Forks | None] = (),
    greedy: int = 0,
) -> list[Completion]:
    """A completion for each prompt; at temperature 0, the greedy one. The global generator is left alone.

    A prompt's random numbers go by its place in the list, or by the place that `streams` gives it. One that has
    `forks` is not sampled: it gets the likeliest program that they have left. The last `greedy` prompts get the
    greedy completion, and share the work on a prompt with its samples.
    """
    ids = tokenizer(list(prompts))["input_ids"] if prompts else []
    draws = torch.rand(len(ids), new_tokens, generator=torch.Generator().manual_seed(seed), device="cpu")
    draws = draws[list(streams)] if streams else draws
    draws[len(ids) - greedy :] = torch.nan
    declared = causal_lm(model).generation_config.eos_token_id
    ends = ending(
        tokenizer, [tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])], stop_strings
    )
    completions: dict[int, Completion] = {}
    network = Network(model) if ids and fast and fits(model) else None
    with stock.without_dropout(model):
        for batch in _batches(model, ids, new_tokens, shares_prompts=network is not None):
            give_back_memory()  # a batch is a run's peak, and would come on top of what training has freed
            pick = seeded_pick(draws[batch], temperature, top_p)
            pick = following([forks[row] for row in batch], pick) if forks else pick
            how = ([ids[row] for row in batch], new_tokens, temperature or 1.0, pick, ends)
            done = decode(network, *how)[0] if network else stock.generate(model, *how, tokenizer.pad_token_id)
            completions.update(zip(batch, done, strict=True))
            on_batch(len(batch))
    return [completions[row] for row in range(len(ids))]


def _batches(model: Model, prompts: list[list[int]], new_tokens: int, shares_prompts: bool) -> Iterator[list[int]]:
    """Rows with prompts of like length, as many at a time as there is room for."""
    config = causal_lm(model).config.get_text_config()
    shared = (getattr(config, "num_key_value_heads", None) or config.num_attention_heads) / config.num_attention_heads
    bytes_per_token = int(2 * config.num_hidden_layers * config.hidden_size * shared * model.dtype.itemsize)
    factor = 1 if model.device.type == "cpu" else GPU_FACTOR
    most_rows = min(MAX_ROWS, max(1, factor * WRITTEN_BYTES // (bytes_per_token * new_tokens)))
    batch: list[int] = []
    held = 0  # prompts, each padded to the first, the longest
    for row in sorted(range(len(prompts)), key=lambda row: (len(prompts[row]), prompts[row]), reverse=True):
        held += not (batch and shares_prompts and prompts[row] == prompts[batch[-1]])
        if batch and (
            len(batch) == most_rows or held * len(prompts[batch[0]]) * bytes_per_token > factor * PROMPT_BYTES
        ):
            yield batch
            batch, held = [], 1
        batch.append(row)
    if batch:
        yield batch
