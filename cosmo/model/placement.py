"""What `auto` means on this machine. PyTorch is imported only where it has to be asked."""

from pathlib import Path

from cosmo.errors import require
from cosmo.model.settings import Compute

BFLOAT16_FLAGS = {"avx512_bf16", "amx_bf16"}  # without one, bfloat16 is emulated and far slower than float32
CPU_INFO = Path("/proc/cpuinfo")


def place(compute: Compute) -> tuple[str, str]:
    """The device, and the type of the model's weights on it."""
    device = "cpu" if compute.device == "cpu" else _device(compute.device)
    if compute.dtype not in ("auto", "fastest"):
        return device, compute.dtype
    if device == "cuda" and _card_has_bfloat16():
        return device, "bfloat16"
    if device == "cpu" and compute.dtype == "fastest" and BFLOAT16_FLAGS & processor_flags():
        return device, "bfloat16"
    return device, "float32"


def processor_flags() -> set[str]:
    """As Linux lists them for an x86 processor. Elsewhere there are none."""
    try:
        lines = CPU_INFO.read_text().splitlines()
    except OSError:
        return set()
    return next((set(line.partition(":")[2].split()) for line in lines if line.startswith("flags")), set())


def _device(wanted: str) -> str:
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        return next(device for device in present if present[device])
    require(present[wanted], f"PyTorch finds no {wanted} device here. Leave `device` out, or set it to cpu.")
    return wanted


def _card_has_bfloat16() -> bool:
    import torch

    return torch.cuda.is_bf16_supported(including_emulation=False)
