"""What `auto` means on this machine."""

from cosmo.errors import require
from cosmo.model.settings import Compute

BFLOAT16_FLAGS = ("avx512_bf16", "amx_bf16")  # without one, bfloat16 is emulated and far slower than float32


def place(compute: Compute) -> tuple[str, str]:
    """The device, and the type of the model's weights on it."""
    import torch  # here, so that checking settings does not wait for it

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    device = next(filter(present.get, present)) if compute.device == "auto" else compute.device
    require(present[device], f"PyTorch finds no {device} device here. Leave `device` out, or set it to cpu.")
    if compute.dtype not in ("auto", "fastest"):
        return device, compute.dtype
    on_card = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    has_flag = any(map(torch.cpu.get_capabilities().get, BFLOAT16_FLAGS))
    on_cpu = device == "cpu" and has_flag
    return device, "bfloat16" if on_card or on_cpu else "float32"
