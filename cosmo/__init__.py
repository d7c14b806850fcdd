"""CosmoCore's affective dream replay, as a TRL trainer.

To learn the method, read in turn `episode`, `arms`, `surprise`, `tagger`, `dream_queue`, `correction` and `trainer`.
"""

import importlib
from typing import TYPE_CHECKING

from cosmo import ablations, lucid, oracle  # noqa: F401  (they add arms)
from cosmo.arms import Arm

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from cosmo.config import CosmoConfig
    from cosmo.explore.assistant import Assistant
    from cosmo.study.experiment import experiment
    from cosmo.trainer import CosmoTrainer

__all__ = ["Arm", "Assistant", "CosmoConfig", "CosmoTrainer", "experiment"]
_HOMES = {
    "Assistant": "cosmo.explore.assistant",
    "CosmoConfig": "cosmo.config",
    "CosmoTrainer": "cosmo.trainer",
    "experiment": "cosmo.study.experiment",
}


def __getattr__(name: str) -> object:
    """These take seconds to import, so that waits until they are used."""
    if name not in _HOMES:
        raise AttributeError(f"module 'cosmo' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """What `%load_ext cosmo` calls."""
    from cosmo.explore.assistant.magic import CosmoMagics

    shell.register_magics(CosmoMagics)
