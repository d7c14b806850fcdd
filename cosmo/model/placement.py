"""What `auto` means on this machine. PyTorch is imported only where it has to be asked."""

from cosmo.errors import require
from cosmo.model.settings import Compute


def place(compute: Compute) -> tuple[str, str]:
    """The device, and the type of the model's weights on it."""
    device = "cpu" if compute.device == "cpu" else _device(compute.device)
    if compute.dtype != "auto":
        return device, compute.dtype
    return device, "bfloat16" if device == "cuda" and _card_has_bfloat16() else "float32"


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
