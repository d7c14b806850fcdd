"""Reading a folder of Python files: what each imports, and which tests use which function. Nothing here runs code."""

import ast
import os
import tokenize
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from cosmo.errors import CosmoError

MAX_FILES, MAX_FILE_BYTES = 5_000, 1_000_000
Function = ast.FunctionDef | ast.AsyncFunctionDef
_NOT_SOURCES = ("__pycache__", "__MACOSX", "build", "dist", "node_modules", "site-packages")


def python_files(folder: Path) -> list[Path]:
    """Less hidden ones, such as Jupyter's checkpoints, and environments."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if _holds_sources(Path(parent, name))]
        found += [Path(parent, name) for name in names if name.endswith(".py") and not name.startswith(".")]
        if len(found) > MAX_FILES:
            raise CosmoError(f"{folder}: it holds more than the limit of {MAX_FILES:,} .py files. Name a part of it.")
    return sorted(found)


def _holds_sources(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))
    return not (folder.name.startswith(".") or folder.name in _NOT_SOURCES or is_environment)


def read_source(path: Path) -> str:
    """As Python itself reads it."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            raise CosmoError(f"{path}: there is no such file within the limit of {MAX_FILE_BYTES:,} bytes")
        with tokenize.open(path) as file:
            return file.read()
    except (SyntaxError, UnicodeError):
        raise CosmoError(f"{path}: Python cannot read its text. Save the file as UTF-8") from None
    except OSError as error:
        raise CosmoError(f"{path}: cannot be read: {error.strerror}") from None


@dataclass(frozen=True, eq=False)
class Module:
    path: PurePosixPath  # from the folder
    source: str
    tree: ast.Module

    @classmethod
    def read(cls, path: Path, folder: Path) -> "Module":
        source = read_source(path)
        try:
            return cls(PurePosixPath(path.relative_to(folder).as_posix()), source, ast.parse(source))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise CosmoError(f"{path}: this is not valid Python: {error}".replace("<unknown>, ", "")) from None

    @property
    def name(self) -> str:
        return self.path.parent.name if self.path.stem == "__init__" else self.path.stem

    @property
    def is_for_tests(self) -> bool:
        stem, folders = self.path.stem, set(self.path.parts[:-1])
        is_named_so = stem in ("conftest", "test", "tests") or stem.startswith("test_") or stem.endswith("_test")
        return is_named_so or bool(folders & {"test", "tests"})

    @cached_property
    def imported(self) -> list[str]:
        """Every word of its imports, any of which may name a file of the folder."""
        nodes = list(ast.walk(self.tree))
        dotted = [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
        dotted += [node.name for node in nodes if isinstance(node, ast.alias)]
        return [word for name in dotted for word in name.split(".")]

    @cached_property
    def functions(self) -> dict[str, Function]:
        """Those that could be tasks."""
        found = [] if self.is_for_tests else [node for node in self.tree.body if isinstance(node, Function)]
        return {node.name: node for node in found if not _is_test(node) and not _is_fixture(node)}

    @cached_property
    def definitions(self) -> dict[str, list[ast.AST]]:
        """For each name, the top-level statements that set it. An import's alias stands for the name imported."""
        found: dict[str, list[ast.AST]] = defaultdict(list)
        for statement in self.tree.body:
            if isinstance(statement, Function | ast.ClassDef):
                found[statement.name].append(statement)
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                for alias in statement.names:
                    found[alias.asname or alias.name.partition(".")[0]].append(alias)
            elif not (isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)):
                for node in ast.walk(statement):
                    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                        found[node.id].append(statement)
        return dict(found)


class Project:
    def __init__(self, modules: list[Module]) -> None:
        self.modules = modules
        self._by_path = {module.path: module for module in modules}
        self._by_name = defaultdict(list)
        for module in modules:
            self._by_name[module.name].append(module)

    def tests_by_function(self) -> dict[tuple[Module, str], dict[Module, list[str]]]:
        """pytest's names for the tests that use each function, directly or through their fixtures and helpers."""
        found: dict[tuple[Module, str], dict[Module, list[str]]] = defaultdict(lambda: defaultdict(list))
        for module in self.modules:
            tests = list(_tests(module.tree.body, module))
            needed = self.needed_by([module]) if tests else []
            homes = {name: home for home in reversed(needed) for name in home.functions}  # the nearest import wins
            helpers = [module, *(other for other in needed if other.is_for_tests)]
            for test, nodes in tests:
                for name in names_used(nodes, helpers, stop=homes) & homes.keys():
                    found[homes[name], name][module].append(f"{module.path}::{test}")
        return found

    def needed_by(self, modules: Iterable[Module]) -> list[Module]:
        """These, then what they import from the folder, and the files that Python and pytest load on the way."""
        needed = list(dict.fromkeys(modules))
        for module in needed:
            imported = [other for word in module.imported for other in self._nearest(word, module)]
            on_the_way = [folder / name for folder in module.path.parents for name in ("__init__.py", "conftest.py")]
            found = dict.fromkeys([*imported, *map(self._by_path.get, on_the_way)])
            needed += [other for other in found if other and other not in needed]
        return needed

    def _nearest(self, name: str, importer: Module) -> list[Module]:
        """Each exercise of a course may have its own solution.py."""

        def nearness(module: Module) -> tuple[int, int]:
            shared = set(module.path.parents) & set(importer.path.parents)
            return len(shared), sum(part in importer.imported for part in module.path.parts[:-1])

        candidates = self._by_name.get(name, [])
        best = max(map(nearness, candidates), default=None)
        return [module for module in candidates if nearness(module) == best]


def names_used(nodes: Iterable[ast.AST], modules: list[Module], stop: Iterable[str] = ()) -> set[str]:
    """The names in `nodes`, and in what `modules` define those names as. Definitions of `stop` are not entered."""
    used: set[str] = set()
    pending, stop = list(nodes), set(stop)
    while pending:
        for node in ast.walk(pending.pop()):
            match node:
                case ast.Name(name) | ast.Attribute(attr=name) | ast.arg(name) | ast.alias(name) if name not in used:
                    used.add(name)
                    if name not in stop:
                        pending += [part for module in modules for part in module.definitions.get(name, ())]
    return used


def _tests(body: list[ast.stmt], module: Module, depth: int = 0) -> Iterator[tuple[str, list[ast.AST]]]:
    """Each test, with its code and that of its class's other members."""
    for node in {getattr(node, "name", ""): node for node in body}.values():  # of two with one name, the last
        if isinstance(node, Function) and _is_test(node):
            yield node.name, [node]
        elif isinstance(node, ast.ClassDef) and depth < 5:
            family = _with_parents(node, module)
            bases = [ast.unparse(base) for member in family for base in member.bases]
            if node.name.startswith("Test") or any(base.endswith("TestCase") for base in bases):
                members = [member for parent in reversed(family) for member in parent.body]
                shared = [member for member in members if not _is_test(member) and not isinstance(member, ast.ClassDef)]
                for name, nodes in _tests(members, module, depth + 1):
                    yield f"{node.name}::{name}", [*nodes, *shared, *node.decorator_list]


def _with_parents(node: ast.ClassDef, module: Module) -> list[ast.ClassDef]:
    family = [node]
    for member in family:
        parents = [part for base in member.bases for part in module.definitions.get(ast.unparse(base), ())]
        family += [parent for parent in parents if isinstance(parent, ast.ClassDef) and parent not in family]
    return family


def _is_test(node: ast.AST) -> bool:
    return isinstance(node, Function) and node.name.startswith("test") and not _is_fixture(node)


def _is_fixture(node: Function) -> bool:
    return any("fixture" in ast.unparse(decorator) for decorator in node.decorator_list)
