"""Tagging, the buffer and the night.

A wake step's episodes are tagged and offered to the buffer. Right after its optimiser step come the night steps, on
replayed rows alone. They share its learning rate, and do not advance `global_step`.
"""

import json
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import Trainer, TrainerCallback
from trl import GRPOConfig

from cosmo import batches
from cosmo.batches import Batch, unpad
from cosmo.dream_queue import ReplayBuffer
from cosmo.episode import Episode, pair_up
from cosmo.model.attention import causal_lm
from cosmo.outcomes import OUTCOMES
from cosmo.store.files import atomic
from cosmo.tagger import Tagger
from cosmo.trainer.waking import WakingTrainer

CHECKPOINT_FORMAT = 1


class CosmoTrainer(WakingTrainer):
    """Takes what `GRPOTrainer` takes. A plain `GRPOConfig` gets the defaults of `CosmoConfig`.

    A reward function may report what happened to each program with `log_extra("outcome", [...])`, using the names in
    `cosmo.outcomes`. Without that, valence is the reward scaled to [-1, 1]. For an arm that rehearses repairs, it may
    give a prompt that shows each failure and its error with `log_extra("repair_prompt", [...])`. A person's
    ratings, each from -1 to 1 or None, go in `log_extra("rating", [...])`.
    """

    def __init__(
        self, model: Any, reward_funcs: Any = None, args: GRPOConfig | None = None, *more: Any, **named: Any
    ) -> None:
        super().__init__(model, reward_funcs, args, *more, **named)
        arm, rank = self.arm, self.accelerator.process_index
        self.buffer = ReplayBuffer(arm, self.args, seed=[self.args.seed, rank])
        self.tagger = Tagger(causal_lm(self.model).get_output_embeddings().weight.shape[1], self.args.seed + rank)
        self.night_steps = 0 if arm.keeps == "nothing" else self.args.night_steps
        self.night_steps_taken = 0
        self.new_episodes: list[Episode] = []  # of the latest wake step, for callbacks
        self.replayed: list[Episode] = []  # in the latest night, for callbacks
        if self.night_steps and (self.is_deepspeed_enabled or self.is_fsdp_enabled):
            raise ValueError("Night steps do not support DeepSpeed or FSDP. Use plain data parallelism.")
        self._prompt_sampler: Any = None
        self.add_callback(_Hooks(self))

    # Waking

    def _generate_and_score_completions(self, inputs: Any) -> Batch:
        batch = super()._generate_and_score_completions(inputs)
        if not self.model.training:  # evaluation comes this way too, and held-out tasks must stay out of the buffer
            return batch
        if "pixel_values" in batch:
            raise ValueError("CosmoTrainer replays text only, and this dataset has images.")
        logps, entropies, hidden = self._behaviour(batch)
        branched = torch.tensor(self._branched, device=logps.device)
        behaviour = logps.masked_fill(branched[:, None], 0.0)  # given its failure, a branch is certain
        episodes = self._episodes(batch, behaviour, entropies)
        self.new_episodes = list(episodes.values())
        self._log_cosmo(self.tagger.tag(self.new_episodes, hidden[list(episodes)], self.arm.tags) if episodes else {})
        for number, episode in enumerate(self.new_episodes, self.buffer.offered):
            episode.number = number
        if self.arm.pairing or self.arm.repairs:
            pair_up(self.new_episodes)
        for episode in self.new_episodes:
            self.buffer.offer(episode)
        self._wake_batch = {**batch, "sampled_entropies": entropies}
        if branched.any():  # not sampled from the policy, so they get the weight that replayed rows get
            weight = batches.truncated_weight({**batch, "behaviour_logps": behaviour}, logps)
            self._wake_batch["advantages"] = batch["advantages"] * weight
            fixes = sum(episode.branched and episode.succeeded for episode in self.new_episodes)
            self._log_cosmo({"branches": int(branched.sum()), "branch_fixes": fixes})
        return self._wake_batch

    def _episodes(self, batch: Batch, logps: Tensor, entropies: Tensor) -> dict[int, Episode]:
        """By row. A row that no reward function scored, or that TRL masked out, gives none."""
        groups = self._scale(self._rewards).view(-1, self.num_generations)  # a group may span processes
        rewards, tds = self._mine(groups.flatten()), self._mine((groups - groups.nanmean(1, keepdim=True)).flatten())
        repair_prompts = self._extras.pop("repair_prompt", None)
        mask, written = batch["completion_mask"], batches.loss_mask(batch)
        columns = {
            "prompt_ids": unpad(batch["prompt_ids"], batch["prompt_mask"]),
            "completion_ids": unpad(batch["completion_ids"], mask),
            "logps": unpad(logps, mask),
            "advantage": batch["advantages"].tolist(),
            "reward": rewards.tolist(),
            "td": tds.tolist(),
            "entropy": ((entropies * written).sum(1) / written.sum(1)).tolist(),
            "branched": self._branched,
        }
        if repair_prompts and self.arm.repairs:
            if self.beta:
                raise ValueError("Repairs cannot be rehearsed with a KL penalty. Use beta=0 or 'plus-no-repairs'.")
            ids = iter(self._tokenize_prompts([*filter(None, repair_prompts)])[0] if any(repair_prompts) else ())
            columns["repair_prompt_ids"] = [next(ids) if prompt else None for prompt in repair_prompts]
        for name, key in (("ref_logps", "ref_per_token_logps"), ("tool_mask", "tool_mask")):
            if key in batch:
                columns[name] = unpad(batch[key], mask)
        episodes = {}
        for row in (rewards.isfinite() & written.any(dim=1)).nonzero()[:, 0].tolist():
            extra = json.loads(json.dumps({name: values[row] for name, values in self._extras.items()}, default=str))
            episodes[row] = Episode(
                **{name: values[row] for name, values in columns.items()},
                outcome=extra["outcome"] if extra.get("outcome") in OUTCOMES else None,
                rating=_checked(extra.pop("rating", None)),
                step=self.state.global_step + 1,
                extra=extra,
            )
        return episodes

    # Dreaming

    def _sleep(self) -> None:
        self.replayed = []
        wake_metrics, self._metrics["train"] = self._metrics["train"], defaultdict(list)
        for _ in range(self.night_steps):
            self.model.zero_grad()
            self._night_step()
        night_metrics, self._metrics["train"] = self._metrics["train"], wake_metrics
        wake_metrics["cosmo/replay_weight"] += night_metrics["cosmo/replay_weight"]
        self._log_cosmo(
            {**self.buffer.metrics(), "optimizer_steps": self.state.global_step + 1 + self.night_steps_taken}
        )

    def _night_step(self) -> None:
        size, parts = self.args.per_device_train_batch_size, self.current_gradient_accumulation_steps
        pad_id, model = self._tokenizer.pad_token_id, self.model_wrapped
        drawn = self.buffer.draw(size * parts)
        self.replayed += drawn
        rows = sorted(drawn, key=lambda episode: episode.prompt_ids) or [batches.filler(pad_id)] * (size * parts)
        micro_batches = [batches.night_batch(rows[start : start + size], pad_id) for start in range(0, len(rows), size)]
        tokens = torch.tensor(
            sum(int(batches.loss_mask(batch).sum()) for batch in micro_batches), device=self.args.device
        )
        tokens = (
            self.accelerator.reduce(tokens, "sum") * self.args.steps_per_generation / parts
        )  # TRL undoes the factor
        for batch in micro_batches:
            with nullcontext() if batch is micro_batches[-1] else self.accelerator.no_sync(model):
                Trainer.training_step(self, model, {**batch, "num_items_in_batch": tokens})
        if self.args.max_grad_norm > 0:
            self._clip_grad_norm(model)
        self.optimizer.step()
        self.night_steps_taken += 1

    def _prepare_inputs(self, batch: Any) -> Batch:
        if isinstance(batch, dict) and "behaviour_logps" in batch:
            return Trainer._prepare_inputs(self, batch)
        return super()._prepare_inputs(batch)

    def _compute_loss(self, model: Any, inputs: Batch) -> Tensor:
        """At night the rows are scored first, so that each can be weighted by how far the policy has moved."""
        if "behaviour_logps" not in inputs:
            return super()._compute_loss(model, inputs)
        changes = {"old_per_token_logps": inputs["behaviour_logps"]} if self.arm.correction == "ppo-clip" else {}
        scores = (self._score_packed if self._fast_scoring else self._score_padded)(model, inputs | changes)
        if self.arm.correction == "truncated":
            current = self._score_quietly(inputs)[0] if self._has_dropout else scores[0].detach()
            weight = batches.truncated_weight(inputs, current)
            self._metrics["train"]["cosmo/replay_weight"] += weight[inputs["advantages"] < 0].tolist()
            changes["advantages"] = inputs["advantages"] * weight
        # With these as the sampler's log-probabilities, TRL's correction for vLLM is 1, and is not applied twice.
        changes["sampling_per_token_logps"] = changes.get("old_per_token_logps", scores[0].detach())
        return self._stock_loss(model, inputs | changes, scores)

    # Logging and resuming

    def _log_cosmo(self, metrics: dict[str, float]) -> None:
        for name, value in metrics.items():
            self._metrics["train"][f"cosmo/{name}"].append(value)

    def _get_train_sampler(self, dataset: Any = None) -> Any:
        self._prompt_sampler = super()._get_train_sampler(dataset)
        return self._prompt_sampler

    def _replay_shuffles(self) -> None:
        """TRL does not save its sampler's generator, so on resuming it is taken through the finished epochs."""
        for _ in range(int(self.state.epoch or 0) if self._prompt_sampler is not None else 0):
            next(iter(self._prompt_sampler))

    def _state_file(self, checkpoint: str | Path) -> Path:
        return Path(checkpoint, f"cosmo_state_{self.accelerator.process_index}.pt")

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        state = {
            "format": CHECKPOINT_FORMAT,
            "buffer": self.buffer.state_dict(),
            "tagger": self.tagger.state_dict(),
            "reward_range": self._reward_range,
            "night_steps_taken": self.night_steps_taken,
        }
        with atomic(
            self._state_file(Path(self._get_output_dir(trial), f"checkpoint-{self.state.global_step}"))
        ) as draft:
            torch.save(state, draft)
        super()._save_checkpoint(model, trial)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint is None:
            return
        path = self._state_file(checkpoint)
        if not path.exists():
            raise ValueError(f"{path} is missing: CosmoTrainer did not write this checkpoint, or had fewer processes.")
        state = torch.load(path, weights_only=True)
        if state["format"] > CHECKPOINT_FORMAT:
            raise ValueError(f"{path} has format {state['format']}, from a later release. Upgrade the kit.")
        self.buffer.load_state_dict(state["buffer"])
        self.tagger.load_state_dict(state["tagger"])
        self._reward_range, self.night_steps_taken = state["reward_range"], state["night_steps_taken"]


def _checked(rating: object) -> float | None:
    if rating is None or (isinstance(rating, int | float) and -1 <= rating <= 1):
        return rating
    raise ValueError(f"log_extra('rating', ...) sets the valence, so it takes None or -1 to 1, not {rating!r}.")


class _Hooks(TrainerCallback):
    def __init__(self, trainer: CosmoTrainer) -> None:
        self.trainer = trainer

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        self.trainer._replay_shuffles()

    def on_optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        self.trainer._sleep()
