"""Where and how a model computes. Each field is a command-line flag, a key in a profile, and part of a run's name."""

from dataclasses import dataclass
from typing import Literal

from cosmo.host.ranges import Positive


@dataclass(kw_only=True)
class Compute:
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """`auto` is a GPU if there is one, except for the tiny policy, whose steps are too short to gain from it."""
    dtype: Literal["auto", "fastest", "float32", "bfloat16"] = "auto"
    """Of a pretrained model's weights. `auto`, or `fastest`, is bfloat16 on a CUDA card or a processor that has
    instructions for it, and else float32."""
    lora_rank: Positive = 8
    """The rank of a pretrained model's adapter."""
    adapter: Literal["lora", "activated"] = "lora"
    """Either gives plain LoRA, since stock tools cannot use an activated adapter. For speed, set `trained_layers`."""
    trained_layers: Positive | None = None
    """Give the adapter to at most this many of the top layers: the fewer, the faster. With None, all have it."""
