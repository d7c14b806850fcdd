"""The wake step's rewards on the scale of the tags, and its sampling in two halves when the arm branches."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from trl.data_utils import is_conversational

from cosmo.arms import ARMS
from cosmo.batches import Batch
from cosmo.episode import succeeded
from cosmo.model import decode, sampler
from cosmo.plus import branching
from cosmo.trainer.fast import FastTrainer


class WakingTrainer(FastTrainer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.arm = ARMS[self.args.arm]
        self._reward_range = list(self.args.reward_range or (torch.inf, -torch.inf))
        self._first_half: tuple[Tensor, dict[str, list[Any]]] | None = None  # its rewards and its extra columns
        self._branched: list[bool] = []  # by row of the latest wake batch
        if self.arm.branching:
            self._check_branching()

    def _check_branching(self) -> None:
        rows = self.args.per_device_train_batch_size * self.args.steps_per_generation
        for problem, found in {
            "vLLM, tools or a rollout_func": self.use_vllm or self.tools or self.rollout_func,
            "top_p, top_k, min_p, repetition_penalty or generation_kwargs": self._shapes_sampling(),
            "groups that span processes": rows % self.num_generations,
        }.items():
            if found:
                raise ValueError(f"Branching does not support {problem}. The arm 'plus-no-branching' does.")

    def _generate_and_score_completions(self, inputs: Any) -> Batch:
        self._inputs, self._sampled, self._branched = inputs, None, [False] * len(inputs)
        return super()._generate_and_score_completions(inputs)

    def _calculate_rewards(self, inputs: Any, prompts: Any, completions: Any, completion_ids_list: Any) -> Tensor:
        first, self._first_half = self._first_half, None
        columns = (inputs, prompts, completions, completion_ids_list)
        if first:  # no program is graded twice
            rewards, extras = self._grade(*(self._halves(column)[1] for column in columns))
            groups = len(rewards) // (self.num_generations - self.num_generations // 2)
            rewards = torch.cat([half.unflatten(0, (groups, -1)) for half in (first[0], rewards)], 1).flatten(0, 1)
            extras = {name: self._join(first[1][name], extras[name]) for name in extras if name in first[1]}
        else:
            rewards, extras = self._grade(*columns)
        for name, values in extras.items():
            self._pending_extra_logs[name] += values
        self._rewards = rewards
        self._extras = {name: values for name, values in extras.items() if len(values) == len(prompts)}
        return rewards

    def _grade(self, *columns: Any) -> tuple[Tensor, dict[str, list[Any]]]:
        """Every process's rewards, and what the reward functions gave to `log_extra` in this one."""
        pending: Any = self._pending_extra_logs  # type: ignore[has-type]
        self._pending_extra_logs: Any = defaultdict(list)
        try:
            return super()._calculate_rewards(*columns), self._pending_extra_logs
        finally:
            self._pending_extra_logs = pending

    def _scale(self, rewards: Tensor) -> Tensor:
        """The total of each row's rewards on [-1, 1], or NaN if nothing scored it."""
        total = (rewards * self.reward_weights.to(rewards.device)).nansum(dim=1)
        total[rewards.isnan().all(dim=1)] = torch.nan
        low, high = self._reward_range
        if not self.args.reward_range:
            seen = total[total.isfinite()].tolist()
            low, high = self._reward_range = [min([low, *seen]), max([high, *seen])]
        return (2 * (total - low) / (high - low) - 1).clamp(-1, 1) if high > low else total * 0

    def _mine(self, gathered: Tensor) -> Tensor:
        return gathered.chunk(self.accelerator.num_processes)[self.accelerator.process_index]

    # Branching

    def _generate_single_turn(self, prompt_ids: list[list[int]], *args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
        if not (self.arm.branching and self.model.training):
            return super()._generate_single_turn(prompt_ids, *args, **kwargs)
        (early, late), size = self._halves(prompt_ids), self.num_generations
        first, first_hidden = self._decode(early, [None] * len(early))
        passed = self._grade_first_half(first)
        forks: list[list[int] | None] = []
        for start in range(0, len(first), size // 2):
            group, count = slice(start, start + size // 2), size - size // 2
            forks += [None] * count if any(passed[group]) else branching.forks(first[group], count)
        second, second_hidden = self._decode(late, forks)
        completions = self._join(first, second)
        self._branched = self._join([False] * len(first), [fork is not None for fork in forks])
        if first_hidden is not None and second_hidden is not None:
            self._sampled = completions, torch.stack(self._join(list(first_hidden), list(second_hidden)))
        return [completion.ids for completion in completions], None, None

    def _grade_first_half(self, completions: list[decode.Completion]) -> list[bool]:
        inputs, ids = self._halves(self._inputs)[0], [completion.ids for completion in completions]
        texts = self.processing_class.batch_decode(ids, skip_special_tokens=True)
        if is_conversational(inputs[0]):
            texts = [[{"role": "assistant", "content": text}] for text in texts]
        rewards, extras = self._first_half = self._grade(inputs, [row["prompt"] for row in inputs], texts, ids)
        outcomes = extras.get("outcome") or [None] * len(ids)
        return list(map(succeeded, outcomes, self._mine(self._scale(rewards)).tolist()))

    def _decode(
        self, prompts: list[list[int]], forks: list[list[int] | None]
    ) -> tuple[list[decode.Completion], Tensor | None]:
        arguments = (self.model, prompts, self.max_completion_length, self.temperature, branching.pick(forks))
        if self._fast_sampling:
            return decode.decode(*arguments, self._ends)
        self.model.eval()
        try:
            return sampler.generate(*arguments, self._ends, self._tokenizer.pad_token_id), None
        finally:
            self.model.train()

    def _halves(self, rows: list[Any]) -> tuple[list[Any], list[Any]]:
        """The first half of every group, and the rest."""
        size = self.num_generations
        return (
            [row for index, row in enumerate(rows) if index % size < size // 2],
            [row for index, row in enumerate(rows) if index % size >= size // 2],
        )

    def _join(self, first: list[Any], second: list[Any]) -> list[Any]:
        early, late = self._halves(list(range(len(first) + len(second))))
        by_place = dict(zip(early + late, first + second, strict=True))
        return [by_place[place] for place in sorted(by_place)]
