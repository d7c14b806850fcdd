"""The plain path, for any model: `transformers`' own `generate` and forward pass, held to what the fast path does."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import GenerationConfig

from cosmo.model import activated
from cosmo.model.anatomy import Model, causal_lm, has_relative_positions, takes_positions
from cosmo.model.decode import Completion, Ends, Pick, record

# cuDNN builds a graph for each new shape and keeps it in the host's memory, and every token written is a new shape.
_NOT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@sdpa_kernel(_NOT_CUDNN)
def generate(
    model: Model, prompts: list[list[int]], new_tokens: int, temperature: float, pick: Pick, ends: Ends, pad: int
) -> list[Completion]:
    """`generate`, steered so that it takes the tokens that `pick` takes."""
    completions = [Completion() for _ in prompts]
    going = torch.ones(len(prompts), dtype=torch.bool, device=model.device)
    width = max(map(len, prompts))

    def steer(input_ids: Tensor, scores: Tensor) -> Tensor:
        rows = going.nonzero()[:, 0]
        logps = (scores[rows].float() / temperature).log_softmax(dim=-1)
        tokens = pick(logps, rows, torch.full_like(rows, input_ids.shape[1] - width))
        record(completions, rows.tolist(), tokens, logps)
        for row in rows.tolist():
            going[row] = not ends(completions[row].ids)
        scores = torch.zeros_like(scores)
        scores[rows, tokens] = 1.0
        return scores

    with without_dropout(model), without_checkpointing(model), without_sampling_settings(model):
        model.generate(
            input_ids=torch.tensor([[pad] * (width - len(p)) + p for p in prompts], device=model.device),
            attention_mask=torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts], device=model.device),
            generation_config=GenerationConfig(max_new_tokens=new_tokens, pad_token_id=pad),
            logits_processor=[steer],
            stopping_criteria=[lambda input_ids, scores, **_: ~going],
            **activated.offsets(model, len(prompts)),
        )
    return completions


def stopping(generate: Callable[..., Tensor], ends: Ends) -> Callable[..., Tensor]:
    """`generate`, with each row ended where `ends` says. Its own `stop_strings` first go over the whole vocabulary."""

    def stopped(input_ids: Tensor, **options: object) -> Tensor:
        def stop(ids: Tensor, scores: Tensor, **_: object) -> Tensor:
            written = ids[:, input_ids.shape[1] :].tolist()
            return torch.tensor([ends(row) for row in written], device=ids.device)

        return generate(input_ids=input_ids, stopping_criteria=[stop], **options)

    return stopped


@contextmanager
def left_padded(model: Model, written: int) -> Iterator[None]:
    """For scoring left-padded prompts, each with `written` places after it. TRL tells the model nothing of them.

    With absolute positions a row's score would depend on its padding, and an activated adapter might never start.
    """
    needs_positions = takes_positions(model) and not has_relative_positions(model)

    def add(module: nn.Module, args: object, named: dict[str, Any]) -> tuple[object, dict[str, Any]]:
        mask = named["attention_mask"]
        positions = {"position_ids": (mask.cumsum(dim=1) - 1).clamp(min=0)} if needs_positions else {}
        return args, named | positions | activated.offsets(model, len(mask), written)

    with model.register_forward_pre_hook(add, with_kwargs=True):
        yield


def without_sampling_settings(model: Model) -> AbstractContextManager[object]:
    """`generate` takes whatever it is not told from the model, such as `no_repeat_ngram_size` or `suppress_tokens`."""
    return patch.object(causal_lm(model), "generation_config", GenerationConfig())


@contextmanager
def without_checkpointing(model: Model) -> Iterator[None]:
    """For passes with no gradient. With an activated adapter, `peft` would wait for their backward pass and raise."""
    with ExitStack() as stack:
        for module in model.modules():
            if getattr(module, "gradient_checkpointing", False):
                stack.enter_context(patch.object(module, "gradient_checkpointing", False))
        yield


@contextmanager
def without_dropout(model: Model) -> Iterator[None]:
    was_training = model.training
    model.eval()
    try:
        yield
    finally:
        model.train(was_training)
