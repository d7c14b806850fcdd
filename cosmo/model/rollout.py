"""One wake step's rows, on their way from TRL's prompts to the buffer's episodes."""

import json
from typing import Any, TypeVar

import torch
from torch import Tensor

from cosmo.correction import Batch, loss_mask
from cosmo.episode import Episode, Row
from cosmo.model.batches import pad, unpad
from cosmo.model.decode import Completion
from cosmo.outcomes import OUTCOMES

_T = TypeVar("_T")
_NOT_KEPT = ("repair_prompt", "reference")  # long texts for an arm's `review`, which an episode's log can do without


class Rollout:
    """All that the trainer must remember between TRL's calls while it samples and grades one batch."""

    def __init__(self, inputs: list[Row]) -> None:
        self.inputs = inputs
        self.completions: dict[int, Completion] = {}  # by row, only where the kit's engine wrote them
        self.hidden: dict[int, Tensor] = {}  # only on its fast path
        self.branched: set[int] = set()  # rows whose tokens an arm chose
        self.rewards = torch.empty(0)  # a row for each program of every process, and a column for each reward function
        self.extras: dict[str, list[Any]] = {}  # what this process's reward functions gave to `log_extra`
        self.episodes: dict[int, Episode] = {}
        self.batch: Batch = {}

    def add_completions(self, rows: list[int], completions: list[Completion], hidden: Tensor | None) -> None:
        """An arm's `writer` may write some rows before the others."""
        self.completions |= zip(rows, completions, strict=True)
        if hidden is not None:
            self.hidden |= zip(rows, hidden, strict=True)

    def column(self, name: str) -> dict[int, Any]:
        """What was logged under this name, by row. It is empty unless there was a value for each."""
        values = self.extras.get(name, [])
        return dict(enumerate(values)) if len(values) == len(self.inputs) else {}

    def token_ids(self) -> list[list[int]]:
        return [completion.ids for completion in _in_order(self.completions)]

    def as_sampled(self, completion_ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The log-probabilities, entropies and pooled hidden states that the fast path noted while it sampled."""
        rows, width = _in_order(self.completions), completion_ids.shape[1]
        logps = pad([row.logps + [0.0] * (width - len(row.ids)) for row in rows])
        entropies = pad([row.entropies + [0.0] * (width - len(row.ids)) for row in rows])
        return logps.to(completion_ids.device), entropies.to(completion_ids.device), torch.stack(_in_order(self.hidden))

    def make_episodes(self, batch: Batch, rewards: dict[str, Tensor], step: int) -> None:
        """A row that no reward function scored, or that TRL masked out, gives none."""
        mask, written = batch["completion_mask"], loss_mask(batch)
        columns = {
            "prompt_ids": unpad(batch["prompt_ids"], batch["prompt_mask"]),
            "completion_ids": unpad(batch["completion_ids"], mask),
            "logps": unpad(batch["behaviour_logps"], mask),
            **{name: values.tolist() for name, values in rewards.items()},
            "entropy": ((batch["sampled_entropies"] * written).sum(1) / written.sum(1)).tolist(),
        }
        for name, key in (("sampler_logps", "sampling_per_token_logps"), ("tool_mask", "tool_mask")):
            if key in batch:
                columns[name] = unpad(batch[key], mask)
        logged = {name: self.column(name) for name in self.extras if name not in _NOT_KEPT}
        for row in (rewards["reward"].isfinite() & written.any(dim=1)).nonzero()[:, 0].tolist():
            extra = {name: values[row] for name, values in logged.items() if values}
            extra = json.loads(json.dumps(extra, default=str))  # a checkpoint can hold only plain values
            self.episodes[row] = Episode(
                **{name: values[row] for name, values in columns.items()},
                outcome=extra["outcome"] if extra.get("outcome") in OUTCOMES else None,
                rating=_checked(extra.pop("rating", None)),
                branched=row in self.branched,
                step=step,
                extra=extra,
            )


def _in_order(by_row: dict[int, _T]) -> list[_T]:
    return [by_row[row] for row in sorted(by_row)]


def _checked(rating: object) -> float | None:
    if rating is None or (isinstance(rating, int | float) and -1 <= rating <= 1):
        return rating
    raise ValueError(f"log_extra('rating', ...) takes None or -1 to 1, not {rating!r}.")
