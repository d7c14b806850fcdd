"""Modules that have moved, importable by their old names."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_NOW_IN = {
    "store": ("files", "records", "ratings"),
    "host": ("hub", "machine"),
    "model": ("sampler", "batches"),
    "plus": ("branching",),
    "run": ("settings", "starts", "train", "evaluate", "journal", "reward", "policy", "metrics", "grade"),
    "tools": ("cli", "doctor", "lab", "bench"),
    "explore": ("course",),
}
MOVED = {f"cosmo.{name}": f"cosmo.{package}.{name}" for package, names in _NOW_IN.items() for name in names}
MOVED |= {"cosmo.fast": "cosmo.model", "cosmo.runs": "cosmo.compat.runs"}


def new_name(name: str) -> str | None:
    package, _, module = name.rpartition(".")
    return f"{MOVED[package]}.{module}" if package in MOVED else MOVED.get(name)


class Forwarder(MetaPathFinder, Loader):
    """An old name gives the very module that the new one gives, so patching either patches both."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:  # type: ignore[override]
        return ModuleSpec(name, self) if new_name(name) else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(str(new_name(module.__name__)))


sys.meta_path.insert(0, Forwarder())
