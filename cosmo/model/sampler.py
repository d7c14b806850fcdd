"""Sampling from a policy outside training. A seed gives the same samples on the fast path and the plain one."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import GenerationConfig

from cosmo.host.machine import give_back_memory
from cosmo.model import activated
from cosmo.model.anatomy import causal_lm, fits
from cosmo.model.decode import Completion, Pick, decode, record
from cosmo.model.draws import draw_tokens as draw_tokens
from cosmo.model.draws import seeded_pick
from cosmo.model.head import entropy
from cosmo.model.network import Network

CACHE_BYTES = 2**29  # a batch's keys and values stay under this...
GPU_CACHE_BYTES = 2**31  # ...and under this on a GPU, which gains more from a large batch
MAX_ROWS = 256
# cuDNN builds a graph for each new shape and keeps it in the host's memory, and every token written is a new shape.
_NOT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def ending(tokenizer: Any, eos_ids: Sequence[int], stop_strings: Sequence[str]) -> Callable[[list[int]], bool]:
    """A test of whether a completion's latest token ends it."""
    reach = max(map(len, stop_strings), default=0)  # a token holds at least one character

    def ends(ids: list[int]) -> bool:
        if ids[-1] in eos_ids:
            return True
        tail = tokenizer.decode(ids[-reach:]) if reach else ""
        return any(stop in tail for stop in stop_strings)

    return ends


def stopping(generate: Callable[..., Tensor], ends: Callable[[list[int]], bool]) -> Callable[..., Tensor]:
    """`generate`, with each row ended where `ends` says. Its own `stop_strings` first go over the whole vocabulary."""

    def stopped(input_ids: Tensor, **options: Any) -> Tensor:
        def stop(ids: Tensor, scores: Tensor, **_: Any) -> Tensor:
            written = ids[:, input_ids.shape[1] :].tolist()
            return torch.tensor([ends(row) for row in written], device=ids.device)

        return generate(input_ids=input_ids, stopping_criteria=[stop], **options)

    return stopped


@torch.no_grad()
def sample(
    model: Any,
    tokenizer: Any,
    prompts: Sequence[str],
    new_tokens: int,
    temperature: float = 1.0,
    stop_strings: Sequence[str] = (),
    seed: int = 0,
    fast: bool = True,
    on_batch: Callable[[int], object] = lambda rows: None,
    top_p: float = 1.0,
    streams: Sequence[int] = (),
) -> list[Completion]:
    """A completion for each prompt; at temperature 0, the greedy one. The global generator is left alone.

    A prompt's random numbers go by its place in the list, or by the place that `streams` gives it.
    """
    ids = tokenizer(list(prompts))["input_ids"] if prompts else []
    draws = torch.rand(len(ids), new_tokens, generator=torch.Generator().manual_seed(seed), device="cpu")
    draws = draws[list(streams)] if streams else draws
    declared = causal_lm(model).generation_config.eos_token_id
    ends = ending(
        tokenizer, [tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])], stop_strings
    )
    completions: dict[int, Completion] = {}
    was_training = model.training
    model.eval()
    try:
        network = Network(model) if ids and fast and fits(model) else None
        for batch in _batches(model, ids, new_tokens, shares_prompts=network is not None):
            give_back_memory()  # a batch is a run's peak, and would come on top of what training has freed
            pick = seeded_pick(draws[batch], temperature, top_p)
            arguments = ([ids[row] for row in batch], new_tokens, temperature or 1.0, pick, ends)
            done = decode(network, *arguments)[0] if network else generate(model, *arguments, tokenizer.pad_token_id)
            completions.update(zip(batch, done, strict=True))
            on_batch(len(batch))
    finally:
        model.train(was_training)
    return [completions[row] for row in range(len(ids))]


def _batches(model: Any, prompts: list[list[int]], new_tokens: int, shares_prompts: bool) -> Iterator[list[int]]:
    """Rows with prompts of like length, as many at a time as there is room for."""
    room = (CACHE_BYTES if model.device.type == "cpu" else GPU_CACHE_BYTES) // _bytes_per_token(model)
    batch: list[int] = []
    tokens = 0
    for row in sorted(range(len(prompts)), key=lambda row: (len(prompts[row]), prompts[row]), reverse=True):
        if batch and shares_prompts and prompts[row] == prompts[batch[-1]]:
            tokens += new_tokens
        else:
            tokens += len(prompts[batch[0] if batch else row]) + new_tokens  # padded to the first, the longest
        if batch and (tokens > room or len(batch) == MAX_ROWS):
            yield batch
            batch, tokens = [], len(prompts[row]) + new_tokens
        batch.append(row)
    if batch:
        yield batch


def _bytes_per_token(model: Any) -> int:
    config = causal_lm(model).config.get_text_config()
    shared = (getattr(config, "num_key_value_heads", None) or config.num_attention_heads) / config.num_attention_heads
    return int(2 * config.num_hidden_layers * config.hidden_size * shared * torch.float32.itemsize)


@sdpa_kernel(_NOT_CUDNN)
def generate(
    model: Any,
    prompts: list[list[int]],
    new_tokens: int,
    temperature: float,
    pick: Pick,
    ends: Callable[[list[int]], bool],
    pad: int,
) -> list[Completion]:
    """The plain path: `generate`, steered so that it takes the tokens that `pick` takes."""
    completions = [Completion() for _ in prompts]
    going = torch.ones(len(prompts), dtype=torch.bool, device=model.device)
    width = max(map(len, prompts))

    def steer(input_ids: Tensor, scores: Tensor) -> Tensor:
        rows = going.nonzero()[:, 0]
        logps = (scores[rows].float() / temperature).log_softmax(dim=-1)
        tokens = pick(logps, rows, input_ids.shape[1] - width)
        record(completions, rows.tolist(), tokens, logps, entropy(logps))
        for row in rows.tolist():
            going[row] = not ends(completions[row].ids)
        scores = torch.zeros_like(scores)
        scores[rows, tokens] = 1.0
        return scores

    model.generate(
        input_ids=torch.tensor([[pad] * (width - len(p)) + p for p in prompts], device=model.device),
        attention_mask=torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts], device=model.device),
        generation_config=GenerationConfig(
            max_new_tokens=new_tokens, do_sample=False, repetition_penalty=1.0, pad_token_id=pad, use_cache=True
        ),
        logits_processor=[steer],
        stopping_criteria=[lambda input_ids, scores, **_: ~going],
        **activated.offsets(model, len(prompts)),
    )
    return completions
