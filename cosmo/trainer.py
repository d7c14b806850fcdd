"""CosmoCore as a TRL trainer. A step is: wake (stock GRPO), tag its episodes, then dream (replay some of them).

No other part of the kit uses TRL's private methods.
"""

from collections import defaultdict
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object
from torch import Tensor, nn
from torch.utils.data import Dataset, Sampler
from transformers import Trainer, TrainerCallback, TrainerState
from trl import GRPOConfig, GRPOTrainer
from trl.trainer.grpo_trainer import RewardFunc
from trl.trainer.utils import split_tensor_dict, use_adapter

from cosmo.arms import find_arm, never
from cosmo.config import CosmoConfig
from cosmo.correction import NEGLIGIBLE, SPENT, Batch, loss_mask, truncated_weight
from cosmo.dream_queue import ReplayBuffer
from cosmo.episode import Episode, Prompt, Row
from cosmo.errors import require
from cosmo.feedback.matching import RatingsLike
from cosmo.feedback.teacher import Teacher
from cosmo.inspector import Inspector
from cosmo.model import batches
from cosmo.model.anatomy import causal_lm
from cosmo.model.engine import Engine, Scores
from cosmo.model.rollout import Rollout
from cosmo.store import checkpoints
from cosmo.store.ratings import task_id_of
from cosmo.surprise import RewardScale, TaskValues
from cosmo.tagger import Rule, Tagger, make_tagger

#: TRL's attributes that a night must leave as it found them.
_DAYTIME = ("entropy_coef", "_last_world_entropy", "_entropy_window_stats", "off_policy_mask_threshold")


class CosmoTrainer(GRPOTrainer):
    """Takes what `GRPOTrainer` takes. A plain `GRPOConfig` gets the defaults of `CosmoConfig`.

    `ratings` are a person's, to learn from, and `inspect` shows what replay did. A reward function may say more about
    each program through `log_extra`. docs/own-model.md has all three, and docs/method.md a `tagger` of your own.
    """

    def __init__(
        self,
        model: str | nn.Module,
        reward_funcs: RewardFunc | list[RewardFunc] | None = None,
        args: GRPOConfig | None = None,
        *more: Any,
        ratings: RatingsLike | None = None,
        tagger: type[Tagger] | Rule = Tagger,
        **named: Any,
    ) -> None:
        if args:  # with several GPUs in sight, transformers would ask for DataParallel, which TRL refuses
            args._n_gpu = min(args.n_gpu, 1)
        super().__init__(model, reward_funcs, args, *more, **named)
        for field in fields(CosmoConfig):
            if not hasattr(self.args, field.name):
                setattr(self.args, field.name, field.default)
        rank = self.accelerator.process_index
        self.arm = find_arm(self.args.arm)
        self.night_steps = 0 if self.arm.keeps is never else self.args.night_steps
        if self.night_steps:
            self._refuse_what_nights_cannot_do()
        self.mask_truncated_completions = False  # `_mask_truncated` does it, and knows the stop strings
        self.engine = Engine(self, super()._get_per_token_logps_and_entropies)
        self.writer = self.arm.writer(self) if self.arm.writer else None
        self.choosers = [self.arm.chooser] if self.arm.chooser else []
        self.memory: Any = self.arm.memory() if self.arm.memory else None  # of the arm's own type
        values = TaskValues() if self.args.learner == "value" else None
        self.scale = RewardScale(self.reward_weights, self.args.reward_range, values)
        width = causal_lm(self.model).get_output_embeddings().weight.shape[1]
        self.tagger = make_tagger(tagger, width, self.args.seed + rank, self.args.tagger_updates)
        self.buffer = ReplayBuffer(self.arm, self.args, seed=[self.args.seed, rank])
        self.rollout = Rollout([])
        self.night_steps_taken = self.night_steps_due = 0
        self.new_episodes: list[Episode] = []  # of the latest wake step, for callbacks
        self.replayed: list[Episode] = []  # in the latest night, for callbacks
        self._scores: Scores | None = None
        self._pushes: list[float] = []  # in the night step under way: the size of each row's corrected advantage
        self._prompt_sampler: Sampler[int] | None = None
        self.teacher = Teacher(self, ratings)
        self.inspect = Inspector(self)
        self.add_callback(_Hooks(self))
        self.add_callback(self.inspect)

    def _refuse_what_nights_cannot_do(self) -> None:
        sharded = self.is_deepspeed_enabled or self.is_fsdp_enabled
        require(not sharded, "Night steps do not support DeepSpeed or FSDP. Use plain data parallelism.")
        require(
            not (self.use_vllm and self.vllm_generation.return_sampling_mask),
            "Night steps do not support vllm_importance_sampling_correction with top_p, top_k, min_p or structured "
            "outputs, since the buffer does not keep the tokens that each was chosen from. Turn either off.",
        )

    # The method

    def _generate_and_score_completions(self, inputs: list[Row]) -> Batch:
        """Wake: TRL samples a group of programs for each prompt, and grades them."""
        for choose in self.choosers if self.model.training else []:
            inputs = choose(inputs, self)
        self.rollout = Rollout(inputs)
        batch = self._mask_truncated(super()._generate_and_score_completions(inputs))
        if not self.model.training:  # evaluation comes this way too, and held-out tasks must stay out of the buffer
            return batch
        hidden = self._remember(batch)
        self._tag(hidden)
        self.inspect.note(self.rollout)
        return self.rollout.batch

    def _tag(self, hidden: Tensor) -> None:
        """Give each new episode its valence and arousal, and let the arm's rules decide its fate."""
        episodes = list(self.rollout.episodes.values())
        # TRL may sample more than once in a step.
        self.new_episodes = [one for one in self.new_episodes if one.step > self.state.global_step] + episodes
        if not episodes:
            return
        for number, episode in enumerate(episodes, self.buffer.offered):
            episode.number = number
        self._log_cosmo(self.tagger.tag(episodes, hidden[list(self.rollout.episodes)]))
        if self.arm.review:
            self.arm.review(episodes, self)
        for episode in episodes:
            self.buffer.offer(episode)

    def _dream(self) -> None:
        """After the wake step's update, more updates on replayed rows alone. They do not advance `global_step`."""
        self.replayed = []
        self.night_steps_due += self.night_steps
        # TRL may take several steps on one batch. A night among them would move the policy away from the rest of it.
        batch_is_used_up = self._step % (self.args.steps_per_generation * self.num_iterations) == 0
        if batch_is_used_up or self.state.global_step + 1 >= self.state.max_steps:
            by_day, self._metrics["train"] = self._metrics["train"], defaultdict(list)  # TRL's log is about waking
            size = self.args.per_device_train_batch_size * self.current_gradient_accumulation_steps
            for _ in range(self.night_steps_due):
                drawn = self.teacher.overrule(self.buffer.draw(size))
                self.replayed += drawn
                self.night_steps_taken += self._learn_from(drawn)
            at_night = self._metrics["train"]
            by_day["cosmo/replay_weight"] += at_night["cosmo/replay_weight"]
            self.buffer.counts.update({name: sum(at_night[name]) for name in ("night_weight", "dream_weight")})
            for rated in self.teacher.batches(size):  # last, so that a person has the last word
                self._learn_from(rated)
            self._metrics["train"], self.night_steps_due = by_day, 0
        steps = self.state.global_step + 1 + self.night_steps_taken + self.teacher.steps_taken
        self._log_cosmo({**self.buffer.metrics(), "optimizer_steps": steps})

    def _night_loss(self, model: nn.Module, drawn: Batch) -> Tensor:
        """TRL's loss, on rows that are first weighted by how far the policy has moved since it wrote them."""
        if self.beta:
            drawn["ref_per_token_logps"] = self._reference_logps(drawn)
        scores = self.engine.score(model, drawn)
        now = self.engine.score_quietly(self.model, drawn)[0] if self.engine.has_dropout else scores[0].detach()
        batch = drawn | self.arm.correction(drawn, now, self.args)
        if "replay_weights" in batch:
            self._metrics["train"]["cosmo/replay_weight"] += batch["replay_weights"].tolist()
        self._apply_sampler_options(batch, now, scores[0].detach())
        pushes = batch["advantages"].abs()
        self._pushes += pushes.tolist()
        self._metrics["train"]["night_weight"] += pushes.tolist()
        self._metrics["train"]["dream_weight"] += pushes[drawn["queued"]].tolist()
        # TRL's adaptive entropy bonus steers by the policy's own samples, which replayed rows are not.
        daytime = {name: getattr(self, name) for name in _DAYTIME}
        self.off_policy_mask_threshold = None  # it has been applied
        try:
            return self._stock_loss(model, batch, scores)
        finally:
            for name, value in daytime.items():
                setattr(self, name, value)

    # The rest fits those four into TRL. First, what it does by day.

    def _generate_single_turn(self, prompt_ids: list[list[int]], *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        if self.writer and self.model.training:
            self.writer(prompt_ids)
        elif self.engine.fast_sampling:
            self.rollout.add_completions(list(range(len(prompt_ids))), *self.engine.sample(self.model, prompt_ids))
        else:
            return self.engine.sample_as_stock(self.model, super()._generate_single_turn, prompt_ids, *args, **kwargs)
        return self.rollout.token_ids(), None, None

    def _calculate_rewards(self, *columns: list[Any]) -> Tensor:
        self.rollout.rewards = super()._calculate_rewards(*columns)
        self.rollout.extras = dict(self._pending_extra_logs)
        return self.rollout.rewards

    def _mask_truncated(self, batch: Batch) -> Batch:
        """TRL takes any completion with no end token for one that was cut off, even if a stop string ended it."""
        mask, mode = batch["completion_mask"], "train" if self.model.training else "eval"
        rows = batches.unpad(batch["completion_ids"], mask)
        is_cut = mask.new_tensor([not self.engine.ends(ids) and ids[-1] != self.engine.pad_id for ids in rows])
        all_cut, lengths = self.accelerator.gather((is_cut.bool(), mask.sum(1)))
        self._metrics[mode]["completions/clipped_ratio"][-1] = all_cut.float().mean().item()
        ended = lengths[~all_cut].tolist() or [0]
        for name, value in {"mean": sum(ended) / len(ended), "min": min(ended), "max": max(ended)}.items():
            self._metrics[mode][f"completions/{name}_terminated_length"][-1] = float(value)
        if self.args.mask_truncated_completions:
            batch["completion_mask"] = mask * (1 - is_cut[:, None])
            batch["num_items_in_batch"] = self.accelerator.reduce(loss_mask(batch).sum(), "sum")
        return batch

    def tokenize(self, prompt: Prompt) -> list[int]:
        """For an arm's `review`: a prompt's tokens, as TRL would make them."""
        return self._tokenize_prompts([prompt])[0][0]

    def _remember(self, batch: Batch) -> Tensor:
        """Make the rollout's episodes and its batch. Returns each row's pooled hidden state, for the tagger."""
        if "pixel_values" in batch:
            raise ValueError("CosmoTrainer replays text only, and this dataset has images.")
        rollout, rank = self.rollout, self.accelerator.process_index
        if rollout.hidden:
            logps, entropies, hidden = rollout.as_sampled(batch["completion_ids"])
        else:
            logps, entropies, hidden = self.engine.reread(self.model, batch)
        rollout.batch = batch | {"sampled_entropies": entropies}
        written = rollout.batch | {"behaviour_logps": logps.clone()}
        written["behaviour_logps"][list(rollout.branched)] = 0.0  # tokens that an arm chose were certain
        groups = (-1, self.num_generations)  # one may span processes
        advantages = self.accelerator.gather(batch["advantages"])
        # A repair is easier or harder than its task, so it has an estimate of its own.
        tasks = gather_object([task_id_of(row) + " repair" * bool(row.get("is_repair")) for row in rollout.inputs])
        rewards = self.scale(rollout.rewards.unflatten(0, groups), advantages.view(groups), tasks[:: groups[1]])
        own = {name: values.view(self.args.world_size, -1)[rank] for name, values in rewards.items()}
        if self.scale.values:  # by day too
            written["advantages"] = rollout.batch["advantages"] = own["advantage"].nan_to_num()
        rollout.make_episodes(written, own, self.state.global_step + 1)
        self.teacher.mark(rollout)
        if rollout.branched:  # not sampled from the policy, so they get the weight that replayed rows get
            rollout.batch["advantages"] = written["advantages"] * truncated_weight(written, logps)
            fixes = sum(episode.branched and episode.succeeded for episode in rollout.episodes.values())
            self._log_cosmo({"branches": len(rollout.branched), "branch_fixes": fixes})
        return hidden

    # Updates

    def _learn_from(self, episodes: list[Episode]) -> bool:
        """One optimiser step, in micro-batches as by day. Returns whether it was taken.

        With nothing to learn it is not: the optimiser's momentum would move the weights, and replay get the credit.
        """
        if not self._total(sum(episode.replay_advantage != 0 for episode in episodes)):
            return False
        size, parts = self.args.per_device_train_batch_size, self.current_gradient_accumulation_steps
        pad_id, model = self.engine.pad_id, self.model_wrapped
        rows = sorted(episodes, key=lambda episode: episode.prompt_ids) or [batches.filler(pad_id)] * (size * parts)
        micro_batches = [batches.night_batch(rows[start : start + size], pad_id) for start in range(0, len(rows), size)]
        tokens = self._total(sum(int(loss_mask(batch).sum()) for batch in micro_batches))
        tokens = tokens * self.args.steps_per_generation / parts  # TRL undoes this factor
        self.model.zero_grad()
        self._pushes = []
        for batch in micro_batches:
            with nullcontext() if batch is micro_batches[-1] else self.accelerator.no_sync(model):
                Trainer.training_step(self, model, batch | {"num_items_in_batch": tokens})
        has_gradient = any(weight.grad is not None and weight.grad.any() for weight in self.model.parameters())
        pushed = list(zip(rows, self._pushes, strict=True))
        if self.scale.values:  # with so many failures to replay, those that the policy has left would fill the night
            for row, push in pushed:
                row.spent = push < SPENT * -row.replay_advantage
        rows_that_teach = sum(push > NEGLIGIBLE * abs(row.replay_advantage) for row, push in pushed)
        if not (self._total(rows_that_teach) and has_gradient):
            return False
        if self.args.max_grad_norm > 0:
            self._clip_grad_norm(model)
        self.optimizer.step()
        return True

    def _total(self, count: int) -> Tensor:
        """Over all processes."""
        return self.accelerator.reduce(torch.tensor(count, device=self.args.device), "sum")

    @torch.no_grad()
    def _reference_logps(self, batch: Batch) -> Tensor:
        """As TRL computes them by day. Stored ones would go stale, since `sync_ref_model` moves the reference."""
        ids, mask = (torch.cat([batch[f"prompt_{part}"], batch[f"completion_{part}"]], 1) for part in ("ids", "mask"))
        arguments = (ids, mask, batch["completion_ids"].shape[1])
        if self.ref_model is not None:
            return self.engine.score_as_stock(self.ref_model, *arguments)[0]
        policy = self.accelerator.unwrap_model(self.model)
        with use_adapter(policy, "ref" if "ref" in policy.peft_config else None):
            return self.engine.score_as_stock(self.model, *arguments)[0]

    def _apply_sampler_options(self, batch: Batch, now: Tensor, in_loss: Tensor) -> None:
        """TRL has two options that read the sampler's log-probabilities. At night each needs its own."""
        sampled = batch["sampler_logps"]
        if self.off_policy_mask_threshold is not None:  # it asks how far the policy has moved since
            arguments = (now, sampled, loss_mask(batch), self.off_policy_mask_threshold)
            kept = self.get_off_policy_mask(batch["advantages"][:, None], *arguments)
            batch["advantages"] = batch["advantages"] * kept[:, 0]
        # vLLM's correction is for how the sampler and the trainer differed on the day, so it gets just that gap.
        gap = batch["behaviour_logps"] - sampled
        batch["sampling_per_token_logps"] = batch.get("old_per_token_logps", in_loss) - gap

    def _prepare_inputs(self, batch: Batch | list[Row]) -> Batch:
        if isinstance(batch, dict) and "behaviour_logps" in batch:  # TRL's own would sample new rows
            return Trainer._prepare_inputs(self, batch)
        earlier = self.rollout
        inputs = super()._prepare_inputs(batch)
        if self.rollout is earlier or not (self.model.training and self.engine.wants_groups_together):
            return inputs
        self._buffered_inputs = split_tensor_dict(self.rollout.batch, self.args.steps_per_generation)  # unshuffled
        return self._buffered_inputs[self._step % self.args.steps_per_generation]

    def _compute_loss(self, model: nn.Module, inputs: Batch) -> Tensor:
        if "behaviour_logps" in inputs:
            return self._night_loss(model, inputs)
        fast = self.engine.fast_scoring and self.model.training
        return self._stock_loss(model, inputs, self.engine.score(model, inputs) if fast else None)

    def _stock_loss(self, model: nn.Module, inputs: Batch, scores: Scores | None) -> Tensor:
        """TRL's loss asks for the scores itself, and the method below then hands it these."""
        self._scores = scores
        try:
            return super()._compute_loss(model, inputs)
        finally:
            self._scores = None

    def _get_per_token_logps_and_entropies(self, *args: Any, **kwargs: Any) -> Scores:
        return self._scores or self.engine.score_as_stock(*args, **kwargs)

    # Logging and resuming

    def _log_cosmo(self, metrics: dict[str, float]) -> None:
        for name, value in metrics.items():
            self._metrics["train"][f"cosmo/{name}"].append(value)

    def _get_train_sampler(self, dataset: Dataset[Row] | None = None) -> Sampler[int] | None:
        self._prompt_sampler = super()._get_train_sampler(dataset)
        return self._prompt_sampler

    def _save_checkpoint(self, model: nn.Module, trial: object) -> None:
        checkpoints.save(self, Path(self._get_output_dir(trial), f"checkpoint-{self.state.global_step}"))
        super()._save_checkpoint(model, trial)

    def _load_from_checkpoint(self, checkpoint: str, *args: Any, **kwargs: Any) -> None:
        checkpoints.check(self, Path(checkpoint))
        super()._load_from_checkpoint(checkpoint, *args, **kwargs)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint is not None:
            checkpoints.load(self, Path(checkpoint))


class _Hooks(TrainerCallback):
    def __init__(self, trainer: CosmoTrainer) -> None:
        self.trainer = trainer

    def on_train_begin(self, args: CosmoConfig, state: TrainerState, control: object, **unused: object) -> None:
        self.trainer.new_episodes = []
        self.trainer.teacher.begin()
        # TRL does not save its sampler's generator, so on resuming it is taken through the finished epochs.
        if self.trainer._prompt_sampler is not None:
            for _ in range(int(state.epoch or 0)):
                next(iter(self.trainer._prompt_sampler))

    def on_optimizer_step(self, *args: object, **unused: object) -> None:
        self.trainer._dream()
