"""Sampling from a policy outside training. A seed gives the same samples on the fast path and the plain one."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from cosmo.model.attention import causal_lm, fits
from cosmo.model.decode import Completion, Pick, decode, record

CACHE_BYTES = 2**30  # a batch's keys and values stay under this
MAX_ROWS = 256


def ending(tokenizer: Any, eos_ids: Sequence[int], stop_strings: Sequence[str]) -> Callable[[list[int]], bool]:
    """A test of whether a completion's latest token ends it."""
    reach = max(map(len, stop_strings), default=0)  # a token holds at least one character

    def ends(ids: list[int]) -> bool:
        if ids[-1] in eos_ids:
            return True
        tail = tokenizer.decode(ids[-reach:]) if reach else ""
        return any(stop in tail for stop in stop_strings)

    return ends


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
) -> list[Completion]:
    """A completion for each prompt; at temperature 0, the greedy one. The global generator is left alone."""
    ids = tokenizer(list(prompts))["input_ids"] if prompts else []
    draws = torch.rand(len(ids), new_tokens, generator=torch.Generator().manual_seed(seed))
    declared = causal_lm(model).generation_config.eos_token_id
    ends = ending(
        tokenizer, [tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])], stop_strings
    )
    order = sorted(range(len(ids)), key=lambda row: (len(ids[row]), ids[row]), reverse=True)
    completions: dict[int, Completion] = {}
    was_training, fast = model.training, fast and fits(model)
    model.eval()
    try:
        while order:
            count = max(1, min(MAX_ROWS, CACHE_BYTES // (_bytes_per_token(model) * (len(ids[order[0]]) + new_tokens))))
            batch, order = order[:count], order[count:]
            arguments = (
                model,
                [ids[row] for row in batch],
                new_tokens,
                temperature or 1.0,
                _pick(draws[batch], temperature),
                ends,
            )
            done = decode(*arguments)[0] if fast else generate(*arguments, tokenizer.pad_token_id)
            completions.update(zip(batch, done, strict=True))
            on_batch(len(batch))
    finally:
        model.train(was_training)
    return [completions[row] for row in range(len(ids))]


def _bytes_per_token(model: Any) -> int:
    config = causal_lm(model).config.get_text_config()
    shared = (getattr(config, "num_key_value_heads", None) or config.num_attention_heads) / config.num_attention_heads
    return int(2 * config.num_hidden_layers * config.hidden_size * shared * model.dtype.itemsize)


def draw_tokens(logps: Tensor, uniform: Tensor) -> Tensor:
    """A token for each row, given a column of draws from [0, 1)."""
    totals = logps.exp().cumsum(dim=-1)
    marks = uniform.to(totals.device) * totals[:, -1:]
    return torch.searchsorted(totals, marks, right=True)[:, 0].clamp(max=logps.shape[1] - 1)


def _pick(draws: Tensor, temperature: float) -> Pick:
    """Each row has its own uniform draws, so a sample does not depend on the batch that it falls in."""

    def pick(logps: Tensor, rows: Tensor, step: int) -> Tensor:
        return logps.argmax(dim=-1) if temperature == 0 else draw_tokens(logps, draws[rows, step, None])

    return pick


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
    completions, going = [Completion() for _ in prompts], torch.ones(len(prompts), dtype=torch.bool)
    width = max(map(len, prompts))

    def steer(input_ids: Tensor, scores: Tensor) -> Tensor:
        rows = going.nonzero()[:, 0]
        logps = (scores[rows].float() / temperature).log_softmax(dim=-1)
        tokens = pick(logps, rows, input_ids.shape[1] - width)
        for row in record(completions, rows, tokens, logps):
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
        stopping_criteria=[lambda input_ids, scores, **_: ~going.to(input_ids.device)],
    )
    return completions
