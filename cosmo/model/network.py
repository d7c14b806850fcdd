"""The forward pass of a Llama-like model, on the model's own weights, over a flat line of tokens.

Products are in the model's dtype. The residual stream and the norms are in float32. Granite is a Llama with
a fused MLP and four multipliers: of the embeddings, the attention scores, the residual branches and the logits.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad, rms_norm
from torch.utils.checkpoint import checkpoint
from transformers.models.llama.modeling_llama import LlamaDecoderLayer, LlamaRMSNorm

from cosmo.host.machine import memory_gb
from cosmo.model import activated, frozen, linear
from cosmo.model.anatomy import Model, causal_lm
from cosmo.model.linear import Packed, Projection

#: (the layer's number, then queries, keys and values, each [tokens, heads, size]) -> [tokens, heads, size]
Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]
Packs = dict[Hashable, Packed] | None


class Layer:
    def __init__(self, module: LlamaDecoderLayer, number: int, dtype: torch.dtype, packs: Packs) -> None:
        attention = module.self_attn
        if hasattr(module, "shared_mlp"):
            mlp = module.shared_mlp
            gate_up, down, self.activation = [mlp.input_linear], mlp.output_linear, mlp.activation
        else:
            mlp = module.mlp
            gate_up, down, self.activation = [mlp.gate_proj, mlp.up_proj], mlp.down_proj, mlp.act_fn
        self.number, self.scaling = number, attention.scaling
        self.residual = getattr(module, "residual_multiplier", 1)
        self.heads, self.key_heads = attention.config.num_attention_heads, attention.config.num_key_value_heads
        self.attention_norm, self.mlp_norm = _norm(module.input_layernorm), _norm(module.post_attention_layernorm)
        self.head_norms = (_norm(attention.q_norm), _norm(attention.k_norm)) if hasattr(attention, "q_norm") else None
        self.qkv = Projection([attention.q_proj, attention.k_proj, attention.v_proj], dtype, packs, (number, "qkv"))
        self.out = Projection([attention.o_proj], dtype, packs, (number, "out"))
        self.gate_up = Projection(gate_up, dtype, packs, (number, "gate_up"))
        self.down = Projection([down], dtype, packs, (number, "down"))

    def __call__(self, hidden: Tensor, cos: Tensor, sin: Tensor, attend: Attend, adapted: bool) -> Tensor:
        mixed = attend(self.number, *self.project(hidden, cos, sin, adapted))
        hidden = hidden.add(self.out(mixed.flatten(1), adapted), alpha=self.residual)
        gate, up = self.gate_up(self.mlp_norm(hidden), adapted).chunk(2, dim=1)
        return hidden.add(self.down(self.activation(gate) * up, adapted), alpha=self.residual)

    def project(self, hidden: Tensor, cos: Tensor, sin: Tensor, adapted: bool = True) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values. The queries are already scaled."""
        heads = self.qkv(self.attention_norm(hidden), adapted).float().view(len(hidden), -1, cos.shape[-1])
        turning, value = heads.split_with_sizes([self.heads + self.key_heads, self.key_heads], dim=1)
        if self.head_norms:  # Qwen3's
            parts = turning.split_with_sizes([self.heads, self.key_heads], dim=1)
            turning = torch.cat([norm(part) for norm, part in zip(self.head_norms, parts, strict=True)], dim=1)
        turned = torch.addcmul(turning * cos, turning.roll(cos.shape[-1] // 2, dims=-1), sin)
        query, key = turned.split_with_sizes([self.heads, self.key_heads], dim=1)
        return query * self.scaling, key, value


class Network:
    """A model that `fits`, with its weights as they are now. Make a new one after they have been updated.

    `dtype` is for mixed precision, where the products are in a narrower type than the weights. `recompute` is
    activation checkpointing.
    """

    def __init__(self, model: Model, dtype: torch.dtype | None = None, recompute: bool = False) -> None:
        model = causal_lm(model)
        self.backbone, self.device, self.recompute = model.base_model, model.device, recompute
        self.dtype = dtype or self.backbone.norm.weight.dtype
        self.kept = frozen.kept_for(model, self.dtype)
        packs = self._packs(model)
        self.layers = [Layer(module, number, self.dtype, packs) for number, module in enumerate(self.backbone.layers)]
        self.is_packed = bool(self.layers[0].gate_up.packed)
        self.norm = _norm(self.backbone.norm)
        self.head = Projection([model.lm_head], self.dtype, packs, "head")
        self.width = model.config.hidden_size
        self.logits_scaling = getattr(model, "logits_scaling", 1)  # the head's outputs are to be divided by it
        self.invocation = activated.invocation(model)
        self.frozen_layers = self._count_frozen_layers() if self.kept else 0
        # Those in which no training can change a prompt's keys and values.
        self.fixed_layers = len(self.layers) if self.invocation else self.frozen_layers

    def past_length(self, prompt: Sequence[int]) -> int:
        """How many of the prompt's tokens are computed apart, so that their fixed layers can be kept."""
        if self.invocation:
            return activated.first_adapted(prompt, self.invocation)
        return len(prompt) - 1 if self.fixed_layers else 0

    def tensor(self, values: Sequence[object]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    def embed(self, tokens: Sequence[int]) -> Tensor:
        return self.backbone.embed_tokens(self.tensor(tokens)).float() * getattr(
            self.backbone, "embedding_multiplier", 1
        )

    def run(
        self, hidden: Tensor, positions: Sequence[int], attend: Attend, layers: slice, adapted: bool = True
    ) -> Tensor:
        """Take [tokens, width] through these layers."""
        if not self.layers[layers]:
            return hidden
        tokens = len(hidden)
        hidden, cos, sin = self._prepare(hidden, positions)
        if len(hidden) > tokens:
            attend = partial(_attend_without_spares, attend, len(hidden) - tokens)
        for layer in self.layers[layers]:
            if self.recompute and torch.is_grad_enabled():
                hidden = checkpoint(layer, hidden, cos, sin, attend, adapted, use_reentrant=False)
            else:
                hidden = layer(hidden, cos, sin, attend, adapted)
        return hidden[:tokens]

    def last_keys_and_values(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Of the last layer, from its input for a prompt's first tokens."""
        _, key, value = self.layers[-1].project(*self._prepare(hidden, range(len(hidden))))
        return key[: len(hidden)], value[: len(hidden)]

    def _prepare(self, hidden: Tensor, positions: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
        """The tokens, with spare ones where the weights are packed, and the cosines and sines of their positions."""
        spare = linear.spare_rows(len(hidden)) if self.is_packed else 0
        if spare:
            hidden, positions = pad(hidden, (0, 0, 0, spare)), [*positions, *[0] * spare]
        cos, sin = (part[0, :, None] for part in self.backbone.rotary_emb(hidden, self.tensor([positions])))
        first, second = sin.chunk(2, dim=-1)
        sin = torch.cat([-first, second], dim=-1)  # with the sign here, each layer only has to swap a head's halves
        return hidden, cos, sin

    def _packs(self, model: Model) -> Packs:
        if self.kept and self.kept.weights:
            return self.kept.weights
        if not linear.can_pack(self.device, self.dtype) or (torch.is_grad_enabled() and not self.kept):
            return None
        if sum(weight.nbytes for weight in model.parameters()) > memory_gb() * 2**30 / 4:
            return None  # packing takes up to two more copies of them
        return self.kept.weights if self.kept else {}

    def _count_frozen_layers(self) -> int:
        """Those below the lowest adapter. Whatever is trained, they give the same outputs for the same tokens."""
        for number, module in enumerate([self.backbone.embed_tokens, *self.backbone.layers]):
            if any("lora_" in name for name, _ in module.named_parameters()):
                return max(number - 1, 0)
        return len(self.layers)


def _attend_without_spares(attend: Attend, spare: int, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return pad(attend(layer, query[:-spare], key[:-spare], value[:-spare]), (0, 0, 0, 0, 0, spare))


def _norm(module: LlamaRMSNorm) -> Callable[[Tensor], Tensor]:
    weight, epsilon = module.weight.float(), module.variance_epsilon
    return lambda hidden: rms_norm(hidden, weight.shape, weight, epsilon)
