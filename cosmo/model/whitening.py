"""Steering an adapter's updates toward what sets its training programs apart, so that they disturb other tasks less.

A layer's inputs vary mostly along a few directions that all programs share, and a plain update moves along those. Here
the optimiser works as if the inputs were whitened: equally spread in every direction. Model editing keeps a change
local in the same way (MEMIT, arXiv 2210.07229). What is trained and saved stays plain LoRA.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from peft.tuners import lora
from torch import Tensor
from transformers import TrainerCallback

from cosmo.model import linear
from cosmo.model.anatomy import Model
from cosmo.model.forest import Forest, Ids
from cosmo.model.network import Network

DAMPING = 0.03  # of the mean variance. Without it, a direction that never occurred would be stretched without limit
OUTLIER = 2  # times the median size, to which inputs are cut. A prompt's first token can outweigh all the others
ROWS = 16  # in one pass
Readers = tuple[lora.Linear, ...]  # adapted layers that read one input


class Whitening(TrainerCallback):
    """For a model that `fits`. The inputs' spread is measured on these prompts, and its own programs for them."""

    def __init__(self, model: Model, prompts: Sequence[Ids], programs: Sequence[Ids]) -> None:
        self.matrices: dict[Tensor, Tensor] = {}  # by the adapter's first factor, which reads the inputs
        self._before: dict[Tensor, Tensor] = {}
        for modules, moments in _second_moments(model, prompts, programs).items():
            matrix = inverse_root(moments)
            for module in modules:
                down, up = (factor[module.active_adapters[0]].weight for factor in (module.lora_A, module.lora_B))
                self.matrices[down] = matrix
                if not up.any():  # a new adapter's random factor can be changed with no effect on the outputs
                    down.data = down.data @ matrix

    def on_train_begin(self, *args: object, optimizer: torch.optim.Optimizer, **unused: object) -> None:  # type: ignore[override]
        """The optimiser's own hooks reach night steps too."""
        optimizer = getattr(optimizer, "optimizer", optimizer)  # under accelerate's wrapper
        optimizer.register_step_pre_hook(self._whiten_gradients)
        optimizer.register_step_post_hook(self._map_steps_back)

    def _whiten_gradients(self, *unused: object) -> None:
        for weight, matrix in self.matrices.items():
            self._before[weight] = weight.detach().clone()
            if weight.grad is not None:
                weight.grad = weight.grad @ matrix

    def _map_steps_back(self, *unused: object) -> None:
        for weight, matrix in self.matrices.items():
            before = self._before.pop(weight)
            weight.data = before + (weight.data - before) @ matrix


def inverse_root(moments: Tensor) -> Tensor:
    """The symmetric matrix that whitens inputs with these second moments, and keeps their mean variance."""
    variances, directions = torch.linalg.eigh(moments.cpu())  # an Apple GPU has no kernel for it
    stretch = (variances.clamp(min=0) / variances.mean() + DAMPING).rsqrt()
    return ((directions * stretch) @ directions.T).to(moments.device)


@torch.no_grad()
def _second_moments(model: Model, prompts: Sequence[Ids], programs: Sequence[Ids]) -> dict[Readers, Tensor]:
    """Of the inputs, summed. The prompts count too, since a change at a chat template's tokens reaches every task."""
    network = Network(model)
    network.fixed_layers = 0  # so that the forest holds whole prompts, and takes none from the cache
    moments: dict[Readers, Tensor] = {}

    def noted(project: Callable[..., Tensor], modules: Readers, inputs: Tensor, adapted: bool) -> Tensor:
        own = inputs[: len(forest.tokens)].float()
        sizes = own.norm(dim=1, keepdim=True)
        own = own * (OUTLIER * sizes.median() / sizes).clamp(max=1)
        moments[modules] = linear.moments(own) + moments.get(modules, 0)
        return project(inputs, adapted)

    for layer in network.layers:
        for name in ("qkv", "out", "gate_up", "down"):
            projection = getattr(layer, name)
            if modules := tuple(module for module in projection.modules if isinstance(module, lora.Linear)):
                setattr(layer, name, partial(noted, projection, modules))
    for start in range(0, len(prompts), ROWS):
        forest = Forest(network, prompts[start : start + ROWS], programs[start : start + ROWS])
        network.run(network.embed(forest.tokens), forest.positions, forest.attend, slice(None))
    return moments
