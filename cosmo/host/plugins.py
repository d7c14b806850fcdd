"""Finding a user's own arm or benchmark, named as `module:attribute` or `path/to/file.py:attribute`."""

import importlib
import sys
from pathlib import Path
from typing import Any

from cosmo.errors import BadSettings, require


def load_object(name: str) -> Any:
    """A module is looked for in the working directory too, since the `cosmo` command does not put that on the path."""
    source, _, attribute = name.rpartition(":")
    file = Path(source) if source.endswith(".py") else None
    folder = str(file.parent.resolve() if file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        module = importlib.import_module(file.stem if file else source)
        found = getattr(module, attribute)
    except Exception as error:  # it is the user's code that runs, so anything can go wrong
        raise BadSettings(f"{name} cannot be loaded ({type(error).__name__}: {error})") from error
    is_that_file = not file or Path(module.__file__ or "").resolve() == file.resolve()
    require(is_that_file, f"{name} cannot be loaded, since {module.__file__} has the same name. Rename your file.")
    return found
