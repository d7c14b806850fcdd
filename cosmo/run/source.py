"""Checksums of the code that decides a run's results: the kit's, and a user's own."""

import ast
import hashlib
import inspect
import io
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType

from cosmo.arms import Arm
from cosmo.store.files import cache_dir, cached_json, digest

PACKAGE = Path(__file__).parents[1]
_ONLY_READ_RESULTS = ("study", "studies", "explore", "tools", "notebooks", "results")


def kit_files(package: Path = PACKAGE) -> tuple[bytes, ...]:
    names = sorted(path.relative_to(package).parts for path in package.rglob("*.py"))
    names = [parts for parts in names if not any(part.startswith(".") for part in parts)]  # an editor's copies
    return tuple(package.joinpath(*parts).read_bytes() for parts in names if parts[0] not in _ONLY_READ_RESULTS)


#: Read now, since a notebook goes on running the code that it imported, whatever is edited later.
KIT = kit_files()


@cache
def checksum(files: tuple[bytes, ...]) -> str:
    """Comments, docstrings and layout do not count."""
    path = cache_dir("source") / f"{hashlib.sha256(b''.join(files)).hexdigest()}.json"  # parsing takes a second
    return cached_json(path, lambda: digest([_outline(ast.parse(file)) for file in files]))


def _outline(node: object) -> object:
    """`ast.dump` differs between versions of Python, which add empty fields and empty pieces of f-strings."""
    if isinstance(node, list):
        return [_outline(child) for child in node if not _is_docstring(child)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        parts = {name: _outline(child) for name, child in ast.iter_fields(node)}
        if isinstance(node, ast.JoinedStr):
            parts["values"] = [_outline(piece) for piece in node.values if getattr(piece, "value", None) != ""]
        return [type(node).__name__, {name: part for name, part in parts.items() if part not in (None, [])}]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def own_files(parts: Iterable[object]) -> tuple[bytes, ...]:
    """The user's modules that define these functions or classes, and those that they import from beside them."""
    found: dict[str, Path] = {}

    def visit(module: ModuleType | None, folder: Path | None = None) -> None:
        file = Path(getattr(module, "__file__", None) or "")
        if not module or module.__name__ in found or module.__name__.partition(".")[0] in ("cosmo", "__main__"):
            return
        is_beside = not folder or (file.is_relative_to(folder) and "site-packages" not in file.parts)
        if file.suffix == ".py" and is_beside:
            found[module.__name__] = file
            for value in list(vars(module).values()):
                visit(inspect.getmodule(value), folder or file.parent)

    for part in parts:
        visit(inspect.getmodule(part))
    return tuple(found[name].read_bytes() for name in sorted(found))


def fingerprint(own: object) -> str:
    """Of a user's arm or function, so that editing it makes a new run. It covers what it uses, and their files."""
    if isinstance(own, Arm) and hasattr(own, "fingerprint"):  # it was taken in the process that sent the arm here
        return own.fingerprint
    parts = {"": own}
    if isinstance(own, Arm):
        parts = {name: rule for name, rule in vars(own).items() if rule != getattr(Arm, name)}
    used: list[object] = []
    hashed = _hash(parts, used)
    # What can be imported is hashed by its name alone, as is a helper that a notebook's function takes from a file.
    return digest([hashed, checksum(own_files([*parts.values(), *filter(_is_users, used)]))])


def _is_users(part: object) -> bool:
    module = inspect.getmodule(part)
    name, file = getattr(module, "__name__", ""), getattr(module, "__file__", None) or ""
    is_installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not is_installed and name.partition(".")[0] not in sys.stdlib_module_names


def _hash(value: object, used: list[object]) -> str:
    """As `datasets` hashes functions. `used` gets each function, class and module that is met on the way."""
    from datasets.fingerprint import Hasher
    from datasets.utils._dill import Pickler

    def look_at(part: object) -> list[str] | None:
        if isinstance(part, FunctionType | type | ModuleType):
            used.append(part)
        # The order of the frozenset in `x in {"a", "b"}` differs in each process.
        return sorted(_hash(item, used) for item in part) if type(part) is frozenset else None

    pickled = io.BytesIO()
    pickler = Pickler(pickled, recurse=True)
    pickler.persistent_id = look_at
    pickler.dump(value)
    return Hasher.hash_bytes(pickled.getvalue())
