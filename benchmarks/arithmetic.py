"""What this processor can multiply, and how much of that a piece of work gets."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch

from benchmarks.common import Detail
from cosmo.model import linear
from cosmo.model.placement import BFLOAT16_FLAGS, place
from cosmo.model.settings import Compute

FLAGS = ("avx2", "avx512_f", *BFLOAT16_FLAGS)
ROWS, INPUTS, OUTPUTS = (
    1024,
    1024,
    4096,
)  # the default model's widest layer, with rows enough to keep a core busy


def measure() -> Iterator[Detail]:
    yield Detail("processor: threads", torch.get_num_threads(), "count")
    for flag in FLAGS:
        yield Detail(f"processor: has {flag}", int(torch.cpu.get_capabilities().get(flag, 0)), "(1 is yes)")
    for dtype in dtypes():
        yield Detail(f"processor: matrix products in {dtype}", best_rate(dtype) / 1e9, "GFLOPS")


def dtypes() -> list[str]:
    """Those that are worth trying here, the kit's choice first."""
    return list(dict.fromkeys([place(Compute(device="cpu", dtype="fastest"))[1], "float32"]))


def best_rate(dtype: str) -> float:
    """Operations a second, in the fastest of many products, with PyTorch's own kernel and with packed weights."""
    layer = torch.nn.Linear(INPUTS, OUTPUTS, bias=False, dtype=getattr(torch, dtype)).requires_grad_(False)
    inputs = torch.randn(ROWS, INPUTS, dtype=layer.weight.dtype)
    products: list[Callable[[torch.Tensor], object]] = [layer]
    if linear.can_pack(inputs.device, inputs.dtype):
        products.append(linear.Packed([layer], inputs.dtype).forward)
    times = []
    for product in products * 20:
        started = time.perf_counter()
        product(inputs)
        times.append(time.perf_counter() - started)
    return 2 * ROWS * INPUTS * OUTPUTS / min(times)


@contextmanager
def counting() -> Iterator[list[int]]:
    """Gets the operations of each product with the base model's weights. Attention and adapters are not counted."""
    operations: list[int] = []

    def counted(method: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(packed: Any, inputs: torch.Tensor, *more: Any) -> Any:
            outputs = method(packed, inputs, *more)
            operations.append(2 * inputs.numel() * outputs.shape[1])
            return outputs

        return wrapper

    methods: Any = {name: counted(getattr(linear.Packed, name)) for name in ("forward", "backward")}
    with mock.patch.multiple(linear.Packed, **methods):
        yield operations


def share(name: str, operations: float, seconds: float, dtype: str) -> Detail:
    return Detail(f"{name}: our share of the rate of matrix products", operations / seconds / best_rate(dtype), "share")
