"""The outputs of the frozen lower layers, kept from when a row was written, so that updates run only those above."""

from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from cosmo.model.forest import Forest, Ids
from cosmo.model.frozen import Shelf
from cosmo.model.network import Network

LIMIT_BYTES = 2**27  # 33,000 tokens of the default model


class LowerOutputs:
    """One trainer's. They round a little differently when they are computed again, so a checkpoint holds them."""

    def __init__(self) -> None:
        self.shelf = Shelf(LIMIT_BYTES)

    def keep(self, network: Network, prompt: Ids, written: Ids, trunk: Tensor, branch: Tensor) -> None:
        # Copies, since a view would keep its whole batch alive.
        self.shelf.put(_key(network, prompt, None), trunk.clone())
        self.shelf.put(_key(network, prompt, written), branch.clone())

    @torch.no_grad()
    def of(self, network: Network, forest: Forest, prompts: Sequence[Ids], written: Sequence[Ids]) -> Tensor:
        """[the forest's tokens, width]. Rows that were written elsewhere, or long ago, are computed now."""
        hidden = torch.empty(len(forest.tokens), network.width, device=network.device)

        def fill(row: int, trunk: Tensor, branch: Tensor) -> None:
            places = forest.trunks[row]  # a checkpoint may hold the whole prompt's outputs
            hidden[places.start : places.stop] = trunk[-len(places) :].to(network.device)
            hidden[network.tensor(forest.branches[row])] = branch.to(network.device)

        missing = []
        for row, (prompt, ids) in enumerate(zip(prompts, written, strict=True)):
            trunk, branch = self.shelf.get(_key(network, prompt, None)), self.shelf.get(_key(network, prompt, ids))
            if trunk is None or branch is None:
                missing.append(row)
            else:
                fill(row, trunk, branch)
        if missing:
            few = Forest(network, [prompts[row] for row in missing], [written[row] for row in missing], forest)
            outputs = network.run(network.embed(few.tokens), few.positions, few.attend, slice(network.frozen_layers))
            for row, *places in zip(missing, few.trunks, few.branches, strict=True):
                trunk, branch = (outputs[network.tensor(part)] for part in places)
                self.keep(network, prompts[row], written[row], trunk, branch)
                fill(row, trunk, branch)
        return hidden

    def state_dict(self) -> dict[Hashable, Tensor]:
        return dict(self.shelf.tensors)

    def load_state_dict(self, state: dict[Hashable, Tensor]) -> None:
        self.shelf = Shelf(LIMIT_BYTES)
        for key, tensor in state.items():
            self.shelf.put(key, tensor)


def _key(network: Network, prompt: Ids, written: Ids | None) -> Hashable:
    assert network.kept
    return network.kept.checksum, network.frozen_layers, tuple(prompt), None if written is None else tuple(written)
