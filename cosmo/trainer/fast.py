"""Stock GRPO, with stop strings, that samples and scores through `cosmo.model` where the model fits it."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor
from trl import GRPOTrainer
from trl.trainer.utils import split_tensor_dict

from cosmo import batches
from cosmo.batches import Batch, unpad
from cosmo.config import CosmoConfig
from cosmo.model import decode, packed
from cosmo.model.attention import causal_lm, fits, has_dropout
from cosmo.model.sampler import ending

Scores = tuple[Tensor, Tensor, Tensor | None]  # log-probabilities, entropies, and a mixture of experts' own loss
_PLAIN_GENERATION = {"do_sample", "temperature", "top_p", "top_k", "repetition_penalty", "use_cache", "max_length"}
_PLAIN_GENERATION |= {"max_new_tokens", "output_attentions", "output_hidden_states", "transformers_version"}


class FastTrainer(GRPOTrainer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for field in fields(CosmoConfig):
            if not hasattr(self.args, field.name):
                setattr(self.args, field.name, field.default)
        self._has_dropout = has_dropout(self.model)
        self._ends = ending(self._tokenizer, self.eos_token_ids, self.args.stop_strings or ())
        self._fast_sampling, self._fast_scoring = self._choose_paths()
        self._sampled: tuple[list[decode.Completion], Tensor] | None = None
        self._scores: Scores | None = None
        self._wake_batch: Batch | None = None  # set by a subclass, in the order in which it was sampled

    def _prepare_inputs(self, batch: Any) -> Batch:
        inputs = super()._prepare_inputs(batch)
        fresh, self._wake_batch, parts = self._wake_batch, None, self.args.steps_per_generation
        sums_rows = self.loss_type in ("dapo", "dr_grpo", "grpo")
        if fresh and self._fast_scoring and sums_rows and self.args.gradient_accumulation_steps % parts == 0:
            self._buffered_inputs = split_tensor_dict(fresh, parts)  # undo TRL's shuffle: a group shares its prompt
            return self._buffered_inputs[self._step % parts]
        return inputs

    def _compute_loss(self, model: Any, inputs: Batch) -> Tensor:
        fast = self._fast_scoring and self.model.training
        return self._stock_loss(model, inputs, self._score_packed(model, inputs) if fast else None)

    def _stock_loss(self, model: Any, inputs: Batch, scores: Scores | None) -> Tensor:
        """TRL's own loss, on these scores if there are any."""
        self._scores = scores
        try:
            return super()._compute_loss(model, inputs)
        finally:
            self._scores = None

    def _behaviour(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's log-probabilities, entropies and pooled hidden state, under the policy that wrote it."""
        width = batch["completion_ids"].shape[1]
        if self._sampled:
            completions, hidden = self._sampled
            logps = batches.pad([c.logps + [0.0] * (width - len(c.ids)) for c in completions])
            return logps, batches.pad([c.entropies + [0.0] * (width - len(c.ids)) for c in completions]), hidden
        states: list[Tensor] = []

        def keep(module: Any, inputs: Any, outputs: Any) -> None:
            start = sum(map(len, states))
            mask = batch["completion_mask"][start : start + len(outputs[0]), :, None].to(outputs[0].device)
            states.append((outputs[0][:, -width - 1 : -1].float() * mask).sum(1) / mask.sum(1).clamp(min=1))

        with causal_lm(self.model).base_model.register_forward_hook(keep):
            logps, entropies = self._score_quietly(batch)
        return logps, entropies, torch.cat(states)

    def _get_per_token_logps_and_entropies(self, *args: Any, **kwargs: Any) -> Scores:
        return self._scores or super()._get_per_token_logps_and_entropies(*args, **kwargs)

    def _score_padded(self, model: Any, batch: Batch) -> Scores:
        with _true_positions(causal_lm(self.model).base_model):
            return super()._get_per_token_logps_and_entropies(
                model,
                torch.cat([batch["prompt_ids"], batch["completion_ids"]], dim=1),
                torch.cat([batch["prompt_mask"], batch["completion_mask"]], dim=1),
                batch["completion_ids"].shape[1],
                batch_size=self.args.per_device_train_batch_size,
                compute_entropy=True,
                compute_aux_loss=self.aux_loss_enabled,
            )

    @torch.no_grad()
    def _score_quietly(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """With dropout off, so that a ratio of probabilities measures the policy's change and not noise."""
        self.model.eval()
        try:
            return self._score_padded(self.model, batch)[:2]
        finally:
            self.model.train()

    def _score_packed(self, model: Any, batch: Batch) -> Scores:
        """A row with no advantage has no gradient, and is skipped."""
        mask = batch["completion_mask"].bool()
        if self.beta == 0:
            mask = mask & (batch["advantages"] != 0)[:, None]
        rows = mask.any(dim=1)
        prompts = unpad(batch["prompt_ids"][rows], batch["prompt_mask"][rows])
        completions = unpad(batch["completion_ids"][rows], mask[rows])
        # With no row left, one token is scored and unused: every weight still gets its gradient, of zero.
        logps, entropies = packed.token_logps(model, prompts or [[0]], completions or [[0]], self.temperature)
        zeros = torch.zeros(mask.shape)
        skipped_logps = batch.get("old_per_token_logps", zeros)
        skipped_entropies = batch.get("sampled_entropies", zeros)[:, : mask.shape[1]]
        return skipped_logps.masked_scatter(mask, logps), skipped_entropies.masked_scatter(mask, entropies), None

    def _generate_single_turn(self, prompt_ids: list[list[int]], *args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
        self._sampled = None
        if self._fast_sampling:
            pick = _stock_pick(len(prompt_ids))
            self._sampled = decode.decode(
                self.model, prompt_ids, self.max_completion_length, self.temperature, pick, self._ends
            )
            return [completion.ids for completion in self._sampled[0]], None, None
        results = super()._generate_single_turn(prompt_ids, *args, **kwargs)
        if not self.args.stop_strings:
            return results
        lengths = [next((n for n in range(1, len(ids)) if self._ends(ids[:n])), len(ids)) for ids in results[0]]
        ids, logps, masks = (rows and [row[:n] for row, n in zip(rows, lengths, strict=True)] for rows in results)
        return ids, logps, masks

    def _shapes_sampling(self) -> bool:
        cuts = self.top_p != 1 or self.top_k or self.min_p
        return bool(cuts or self.repetition_penalty != 1 or self.args.generation_kwargs)

    def _choose_paths(self) -> tuple[bool, bool]:
        """Whether sampling, and scoring, can take the fast path and still do just what TRL would."""
        args, model = self.args, causal_lm(self.model)
        if not args.fast_paths or not fits(self.model) or self._has_dropout or args.bf16 or args.fp16:
            return False, False
        if self.use_vllm or self.is_fsdp_enabled or self.is_deepspeed_enabled or args.torch_compile or self.tools:
            return False, False
        declared = {name for name in model.generation_config.to_diff_dict() if not name.endswith(("_id", "_config"))}
        sampling = not (
            self._shapes_sampling() or declared - _PLAIN_GENERATION or self.use_transformers_continuous_batching
        )
        uses_entropy = self._entropy_bonus_enabled or self.top_entropy_quantile < 1
        recomputes = args.activation_checkpointing or args.gradient_checkpointing or model.is_activation_checkpointing
        return sampling, not (uses_entropy or recomputes)


def _stock_pick(rows_in_batch: int) -> decode.Pick:
    """Draws for the whole batch, finished rows included, as `generate` does: so a seed gives stock TRL's samples."""

    def pick(logps: Tensor, rows: Tensor, step: int) -> Tensor:
        return torch.multinomial(logps.new_ones(rows_in_batch, logps.shape[1]).index_copy_(0, rows, logps.exp()), 1)[
            rows, 0
        ]

    return pick


@contextmanager
def _true_positions(backbone: Any) -> Iterator[None]:
    """TRL scores with no position ids. With absolute positions, a row's score would then depend on its padding."""

    def add(module: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return args, {**kwargs, "position_ids": (kwargs["attention_mask"].cumsum(dim=1) - 1).clamp(min=0)}

    takes_them = "position_ids" in inspect.signature(backbone.forward).parameters
    with backbone.register_forward_pre_hook(add, with_kwargs=True) if takes_them else nullcontext():
        yield
