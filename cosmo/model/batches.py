"""Between TRL's padded batches and the buffer's unpadded episodes."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from cosmo.correction import Batch
from cosmo.episode import Episode


def unpad(values: Tensor, mask: Tensor) -> list[list[Any]]:
    """By the mask, since the pad token may also be the end token."""
    return [row[keep].tolist() for row, keep in zip(values.cpu(), mask.bool().cpu(), strict=True)]


def pad(rows: list[list[Any]], value: float = 0.0, side: str = "right") -> Tensor:
    dtype = torch.long if isinstance(value, int) else torch.float32
    return pad_sequence([torch.tensor(row, dtype=dtype) for row in rows], True, value, side)


def night_batch(episodes: list[Episode], pad_id: int) -> Batch:
    return {
        "prompt_ids": pad([e.prompt_ids for e in episodes], pad_id, "left"),
        "prompt_mask": pad([[1] * len(e.prompt_ids) for e in episodes], 0, "left"),
        "completion_ids": pad([e.completion_ids for e in episodes], pad_id),
        "completion_mask": pad([[1] * len(e.completion_ids) for e in episodes], 0),
        "tool_mask": pad([e.tool_mask or [1] * len(e.completion_ids) for e in episodes], 0),
        "advantages": torch.tensor([e.replay_advantage for e in episodes]),
        "queued": torch.tensor([e.queued for e in episodes]),
        "behaviour_logps": pad([e.logps for e in episodes]),
        "sampler_logps": pad([e.sampler_logps or e.logps for e in episodes]),
    }


def filler(pad_id: int) -> Episode:
    """A row that adds nothing to the loss, so that a process with an empty buffer keeps step with the others."""
    return Episode([pad_id], [pad_id], [0.0], advantage=0.0, reward=0.0, td=0.0, tool_mask=[0])
