"""CosmoCore's affective dream replay, as a TRL trainer. Nothing heavy is imported until it is used."""

import importlib
from typing import TYPE_CHECKING, Any

from cosmo.compat import paths  # noqa: F401

if TYPE_CHECKING:
    from cosmo.config import CosmoConfig
    from cosmo.trainer import CosmoTrainer

__all__ = ["CosmoConfig", "CosmoTrainer"]
_HOMES = {"CosmoConfig": "cosmo.config", "CosmoTrainer": "cosmo.trainer"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cosmo' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
