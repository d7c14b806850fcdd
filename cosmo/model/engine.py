"""A trainer's sampling and scoring: on the fast paths where they do just what TRL would, and else TRL's own."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from trl import GRPOConfig, GRPOTrainer

from cosmo.correction import Batch
from cosmo.model import activated, chat, decode, draws, packed, sampler, stock
from cosmo.model.anatomy import Model, causal_lm, check_supported, fits, has_dropout, has_experts
from cosmo.model.batches import unpad
from cosmo.model.lower import LowerOutputs
from cosmo.model.network import Network

Scores = tuple[Tensor, Tensor, Tensor | None]  # log-probabilities, entropies, and a mixture of experts' own loss


class Engine:
    def __init__(self, trainer: GRPOTrainer, stock_scores: Callable[..., Scores]) -> None:
        """It keeps no model. Each call is given the model, which `train()` may wrap."""
        check_supported(trainer.model)
        tokenizer = getattr(trainer.processing_class, "tokenizer", trainer.processing_class)
        trainer.chat_template = chat.on_a_fixed_day(tokenizer, trainer.chat_template)
        self.args, self.pad_id = trainer.args, tokenizer.pad_token_id
        self.ends = sampler.ending(tokenizer, trainer.eos_token_ids, self.args.stop_strings or ())
        self.has_dropout = has_dropout(trainer.model)
        self.fast_sampling, self.fast_scoring = _choose_paths(trainer)
        trainer.aux_loss_enabled &= has_experts(trainer.model)  # TRL would ask a dense Granite for a loss that it lacks
        self._stock_scores, self._has_experts = stock_scores, trainer.aux_loss_enabled
        self.lower = LowerOutputs()
        self._dtype = torch.bfloat16 if self.args.bf16 else None
        self._multiple = trainer.pad_to_multiple_of or 1
        # In bfloat16, rounding alone soon parts the samples from stock TRL's, so its slow way to draw buys nothing.
        in_float32 = (self._dtype or causal_lm(trainer.model).dtype) == torch.float32
        self.draws_as_stock = in_float32 and not activated.invocation(trainer.model)

    @property
    def wants_groups_together(self) -> bool:
        """Rows that share a prompt are cheaper together. Their order is free where the loss is a plain sum."""
        args = self.args
        one_update = args.gradient_accumulation_steps % args.steps_per_generation == 0
        return self.fast_scoring and one_update and args.loss_type in ("dapo", "dr_grpo", "grpo")

    def sample(
        self, model: Model, prompts: list[list[int]], pick: decode.Pick | None = None
    ) -> tuple[list[decode.Completion], Tensor | None]:
        """A completion for each prompt and, on the fast path, its pooled hidden state."""
        in_step = self.draws_as_stock and not pick
        pick = pick or draws.trainers_pick(self.args, len(prompts), self.draws_as_stock)
        arguments = (prompts, self.args.max_completion_length, self.args.temperature, pick, self.ends)
        if self.fast_sampling:
            with torch.no_grad():
                lower = self.lower if self.fast_scoring else None
                return decode.decode(Network(model, self._dtype), *arguments, lower, in_step)
        return stock.generate(model, *arguments, self.pad_id), None

    def sample_as_stock(self, model: Model, generate: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """TRL's ids, log-probabilities and masks, with each row ended at its first stop string.

        TRL has no way to give `generate` stop strings, which need a tokenizer, or an activated adapter's offsets.
        """
        stopped = stock.stopping(model.generate, self.ends) if self.args.stop_strings else model.generate

        def steered(input_ids: Tensor, **options: object) -> Tensor:
            return stopped(input_ids=input_ids, **options, **activated.offsets(model, len(input_ids)))

        with patch.object(model, "generate", steered), stock.without_sampling_settings(model):
            generated = generate(*args, **kwargs)
        if not self.args.stop_strings:
            return generated
        # What follows a stop string is padding or, from vLLM and continuous batching, more text.
        lengths = [next((n for n in range(1, len(ids)) if self.ends(ids[:n])), len(ids)) for ids in generated[0]]
        return tuple(rows and [row[:n] for row, n in zip(rows, lengths, strict=True)] for rows in generated)

    def score_as_stock(
        self, model: Model, ids: Tensor, mask: Tensor, logits_to_keep: int, *args: Any, **kwargs: Any
    ) -> Scores:
        """TRL's own, but for what it leaves out of a padded batch."""
        no_backward = nullcontext() if torch.is_grad_enabled() else stock.without_checkpointing(model)
        with stock.left_padded(model, logits_to_keep), no_backward:
            return self._stock_scores(model, ids, mask, logits_to_keep, *args, **kwargs)

    def score(self, model: Model, batch: Batch) -> Scores:
        """On the fast path a row with no advantage, which has no gradient, is skipped."""
        if not self.fast_scoring:
            return self._score_padded(model, batch)
        mask = batch["completion_mask"].bool()
        if self.args.beta == 0:
            mask = mask & (batch["advantages"] != 0)[:, None]
        rows = mask.any(dim=1)
        prompts = unpad(batch["prompt_ids"][rows], batch["prompt_mask"][rows])
        completions = unpad(batch["completion_ids"][rows], mask[rows])
        recompute = bool(self.args.activation_checkpointing or causal_lm(model).is_activation_checkpointing)

        def compute(_: None) -> tuple[Tensor, Tensor]:
            # With no row left, one token is scored and unused: every weight still gets its gradient, of zero.
            arguments = (prompts or [[0]], completions or [[0]], self.args.temperature, self.lower)
            return packed.score(Network(model, self._dtype, recompute), *arguments)

        if isinstance(model, nn.parallel.DistributedDataParallel):
            with patch.object(model.module, "forward", compute):  # it averages only the gradients of its own `forward`
                logps, entropies = model(None)
        else:
            logps, entropies = compute(None)
        zeros = logps.new_zeros(mask.shape)
        skipped_logps = batch.get("old_per_token_logps", zeros)
        skipped_entropies = batch.get("sampled_entropies", zeros)[:, : mask.shape[1]]
        return skipped_logps.masked_scatter(mask, logps), skipped_entropies.masked_scatter(mask, entropies), None

    @torch.no_grad()
    def score_quietly(self, model: Model, batch: Batch) -> tuple[Tensor, Tensor]:
        """With dropout off, so that a ratio of probabilities measures the policy's change and not noise."""
        with stock.without_dropout(model):
            return self._score_padded(model, batch)[:2]

    def reread(self, model: Model, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The log-probabilities, entropies and pooled hidden states of rows that something else sampled."""
        width = batch["completion_ids"].shape[1]
        states: list[Tensor] = []

        def keep(module: nn.Module, inputs: object, outputs: tuple[Tensor, ...]) -> None:
            start = sum(map(len, states))
            mask = batch["completion_mask"][start : start + len(outputs[0]), :, None].to(outputs[0].device)
            states.append((outputs[0][:, -width - 1 : -1].float() * mask).sum(1) / mask.sum(1).clamp(min=1))

        with causal_lm(model).base_model.register_forward_hook(keep):
            logps, entropies = self.score_quietly(model, batch)
        return logps, entropies, torch.cat(states)

    def _score_padded(self, model: Model, batch: Batch) -> Scores:
        ids = torch.cat([batch["prompt_ids"], batch["completion_ids"]], dim=1)
        mask = torch.cat([batch["prompt_mask"], batch["completion_mask"]], dim=1)
        # TRL pads its own batches to a multiple, so that cuDNN meets few shapes. Night batches need that too.
        left = (-ids.shape[1] % self._multiple, 0)
        return self.score_as_stock(
            model,
            pad(ids, left, value=self.pad_id),
            pad(mask, left),
            batch["completion_ids"].shape[1],
            batch_size=self.args.per_device_train_batch_size,
            compute_entropy=True,
            compute_aux_loss=self._has_experts,
        )


def shapes_sampling(args: GRPOConfig) -> bool:
    cuts = args.top_p != 1 or args.top_k or args.min_p
    return bool(cuts or args.repetition_penalty != 1 or args.generation_kwargs)


def _choose_paths(trainer: GRPOTrainer) -> tuple[bool, bool]:
    """Whether sampling, and scoring, can take the fast path and still do just what TRL would."""
    args = trainer.args
    if not args.fast_paths or not fits(trainer.model) or has_dropout(trainer.model):
        return False, False
    if args.fp16 or args.cast_lm_head_to_fp32 or args.neftune_noise_alpha:
        return False, False
    if args.use_vllm or trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled or args.torch_compile or trainer.tools:
        return False, False
    unusual = args.repetition_penalty != 1 or args.generation_kwargs or args.use_transformers_continuous_batching
    uses_entropy = args.entropy_coef or args.use_adaptive_entropy or args.top_entropy_quantile < 1
    return not unusual, not uses_entropy
