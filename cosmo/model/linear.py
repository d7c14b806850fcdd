"""Linear layers that read one input, as a single product with their LoRA added."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from peft.tuners import lora
from peft.tuners.lora.variants import ALoraLinearVariant
from torch import Tensor, nn

MIN_WEIGHTS = 100_000  # a smaller layer gains nothing from being packed
TYPICAL_ROWS = 32
Product = Callable[[Tensor], Tensor]


class Packed:
    """Frozen weights, laid out once. Unpacked, they would be laid out again for every product."""

    def __init__(self, layers: Sequence[nn.Linear], dtype: torch.dtype) -> None:
        self.dtype = dtype
        bias = None if layers[0].bias is None else torch.cat([layer.bias.detach() for layer in layers]).to(dtype)
        self._product = _product_with(_stacked(layers, dtype), bias)
        self._transposed: Product | None = None  # made only for layers that a gradient passes through

    def forward(self, inputs: Tensor) -> Tensor:
        return self._product(inputs)

    def backward(self, gradient: Tensor, layers: Sequence[nn.Linear]) -> Tensor:
        if self._transposed is None:
            self._transposed = _product_with(_stacked(layers, self.dtype).T.contiguous(), None)
        return self._transposed(gradient)


class Projection:
    """Made anew for each pass, since it holds the adapters' weights as they are now.

    `packs` keeps packed weights under `place`. It is None where the weights need a gradient, or oneDNN is not there.
    """

    def __init__(
        self, modules: Sequence[lora.Linear], dtype: torch.dtype, packs: dict[Hashable, Packed] | None, place: Hashable
    ) -> None:
        self.modules, self.dtype = modules, dtype
        self.layers = [module.base_layer if _is_plain_lora(module) else module for module in modules]
        self.adapter = _joined_adapters(modules, dtype)
        self.packed = None
        if packs is not None and _worth_packing(self.layers):
            if place not in packs:
                packs[place] = Packed(self.layers, dtype)
            self.packed = packs[place]

    def __call__(self, inputs: Tensor, adapted: bool = True) -> Tensor:
        inputs = inputs.to(self.dtype)
        outputs = self._base(inputs)
        if self.adapter is None or not adapted:
            return outputs
        down, up = self.adapter
        if self.packed:  # the outputs are then ours to overwrite, which saves a copy of them
            return outputs.addmm_(inputs @ down, up)
        return torch.addmm(outputs, inputs @ down, up)

    def _base(self, inputs: Tensor) -> Tensor:
        if self.packed is None:
            with torch.autocast(inputs.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
                outputs = [layer(inputs) for layer in self.layers]
            return torch.cat(outputs, dim=1) if len(outputs) > 1 else outputs[0]
        if inputs.requires_grad:
            return _FrozenProduct.apply(inputs, self.packed, self.layers)
        return self.packed.forward(inputs)


class _FrozenProduct(torch.autograd.Function):
    """A packed product has no derivative of its own. Only the input needs one, so nothing has to be saved."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, packed: Packed, layers: Sequence[nn.Linear]) -> Tensor:
        ctx.packed, ctx.layers = packed, layers
        return packed.forward(inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.packed.backward(gradient.contiguous(), ctx.layers), None, None


def spare_rows(rows: int) -> int:
    """How many rows to add, so that few row counts occur: at most an eighth more, past the smallest.

    oneDNN compiles a kernel for each new shape, which takes a millisecond or two, and keeps half a megabyte for it.
    """
    return -rows % max(4, 2 ** rows.bit_length() // 16)


def can_pack(device: torch.device, dtype: torch.dtype) -> bool:
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    return dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()


def moments(rows: Tensor) -> Tensor:
    """rows.T @ rows. On AMD's processors, oneDNN takes a quarter of the time that PyTorch's usual MKL does."""
    columns = rows.T.contiguous()
    if not can_pack(rows.device, rows.dtype):
        return columns @ rows
    return torch.ops.mkldnn._linear_pointwise(columns, columns, None, "none", [], "")


def _worth_packing(layers: Sequence[nn.Linear]) -> bool:
    return (
        all(type(layer) is nn.Linear for layer in layers)
        and len({layer.bias is None for layer in layers}) == 1
        and sum(layer.weight.numel() for layer in layers) > MIN_WEIGHTS
    )


def _stacked(layers: Sequence[nn.Linear], dtype: torch.dtype) -> Tensor:
    weights = [layer.weight.detach() for layer in layers]
    return (torch.cat(weights) if len(weights) > 1 else weights[0]).to(dtype)


def _product_with(weight: Tensor, bias: Tensor | None) -> Product:
    """Most models are published in 16 bits. FBGEMM then computes in float32, and has half as much to read."""
    has_fbgemm = torch.backends.quantized.engine in ("x86", "fbgemm")
    if weight.dtype == torch.float32 and has_fbgemm and _fits_in_float16(weight):
        halved = torch.ops.quantized.linear_prepack_fp16(weight, bias)
        return lambda inputs: torch.ops.quantized.linear_dynamic_fp16(inputs, halved)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROWS)
    return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, packed, bias, "none", [], "")


def _fits_in_float16(weight: Tensor) -> bool:
    """With less of a loss than float32's own rounding. Only weights that are nearly zero lose any digits."""
    lost = torch.stack([(rows - rows.half()).norm() for rows in weight.split(1024)])
    return bool(lost.norm() <= 2**-24 * weight.norm())


def _is_plain_lora(module: lora.Linear) -> bool:
    """Any other kind, such as DoRA, is left to its own `forward`."""
    return (
        type(module) is lora.Linear
        and all(isinstance(variant, ALoraLinearVariant) for variant in module.lora_variant.values())
        and not (module.merged or module.disable_adapters or any(module.lora_bias.values()))
    )


def _joined_adapters(modules: Sequence[lora.Linear], dtype: torch.dtype) -> tuple[Tensor, Tensor] | None:
    """Every module's A side by side, and their B down a diagonal.

    They are not merged into the weights, where bfloat16 would round most of what they have learnt away.
    """
    if not any(map(_is_plain_lora, modules)):
        return None
    downs, ups = [], []
    for module in modules:
        names = [name for name in module.active_adapters if name in module.lora_A] if _is_plain_lora(module) else []
        downs += [module.lora_A[name].weight for name in names]
        scaled = [module.lora_B[name].weight.T * module.scaling[name] for name in names]
        ups.append(torch.cat(scaled) if scaled else module.weight.new_zeros(0, module.out_features))
    if not downs:
        return None
    return torch.cat(downs).T.to(dtype), torch.block_diag(*ups).to(dtype)
