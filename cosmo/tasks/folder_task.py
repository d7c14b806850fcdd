"""A function of a user's own .py files as a task. Its body is the reference, and its tests grade it."""

import ast
import doctest
import re
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from cosmo.grading.jail import Job
from cosmo.grading.jail.in_folder import EXAMPLES, EXAMPLES_TEST, SLOT
from cosmo.grading.suite import read_suite
from cosmo.store.files import digest
from cosmo.tasks.code_task import CodeTask, runtime_of
from cosmo.tasks.data_files import DataFile
from cosmo.tasks.source_files import Function, Module, Project, names_used

_NO_PACKAGE = "_tasks"
_PLACEHOLDER = re.compile(r"pass$|\.\.\.$|raise NotImplementedError\b")


@dataclass(frozen=True, kw_only=True)
class FolderTask(CodeTask):
    """A program takes the function's place in its file. So `preamble` is only shown, and `test` only read."""

    module: str  # the function's file
    tests: tuple[str, ...]  # as pytest names them
    sources: dict[str, str] = field(hash=False)  # the files that the tests need, less the function, by path
    package: str  # the folder's name, where it is a package or its files import it by that

    # As under pytest, a line that cannot fail does no harm so long as another can. And the file has the other names.
    defect = ""
    names_for_tests = frozenset[str]()

    @property
    def paths(self) -> set[str]:
        """Its function's file, and its tests'."""
        return {self.module, *(test.partition("::")[0] for test in self.tests)}

    @cached_property
    def runtime(self) -> str:
        return runtime_of("\n".join(self.sources.values()), "import pytest")

    @property
    def tests_in_words(self) -> str:  # type: ignore[override]
        slip = read_suite(self.test, self.entry_point).defect
        return f"its tests ({', '.join(self.tests[:3])}{', ...' * (len(self.tests) > 3)}{slip and f'; {slip}'})"

    @property
    def has_spare_examples(self) -> bool:  # type: ignore[override]
        return len(self.tests) > 1 and self.tests[0].endswith(EXAMPLES)

    @cached_property
    def checksum(self) -> str:
        return digest([super().checksum, self.module, self.tests, self.sources, self.package])

    def job(self, code: str) -> Job:
        names = ("preamble", "instruction", "entry_point", "harness", "module", "tests", "sources", "package")
        files = [asdict(file) for file in self.data_files]
        return {"code": code, "files": files, **{name: getattr(self, name) for name in names}}


def folder_tasks(folder: Path, paths: list[Path], files: tuple[DataFile, ...] = ()) -> list[FolderTask]:
    """One for each top-level function that has examples, or that a test uses. None of the folder's code runs here."""
    project, package = Project([Module.read(path, folder) for path in paths]), folder.resolve().name
    tasks = []
    for (module, name), tests in _tested(project).items():
        function, needed = module.functions[name], project.needed_by([module, *tests])
        stub, body = _stub_and_body(function, module)
        lines = module.source.split("\n")
        lines[_first_line(function) - 1 : function.end_lineno] = [SLOT.format(name=name)]
        examples = [f"{module.path}::{EXAMPLES}"] if _has_examples(function) else []
        lines += [EXAMPLES_TEST] if examples else []
        is_package = any(package in other.imported or str(other.path) == "__init__.py" for other in needed)
        task = FolderTask(
            task_id=_task_id(module, name),
            preamble=_context(function, module),
            stub=stub,
            instruction=ast.get_docstring(function) or "",
            entry_point=name,
            test="\n".join(_source_of_tests(ids, file) for file, ids in tests.items()),
            harness="plain",
            reference=body,
            data_files=files,
            module=str(module.path),
            tests=(*examples, *(test for ids in tests.values() for test in ids)),
            sources={str(other.path): other.source for other in needed} | {str(module.path): "\n".join(lines)},
            package=package if is_package and package.isidentifier() else _NO_PACKAGE,
        )
        tasks.append(task)
    return sorted(tasks, key=lambda task: task.task_id)


def omitted(folder: Path, paths: list[Path]) -> dict[str, str]:
    """Why each top-level function or class that is not a task is not, by the id that it would have."""
    project = Project([Module.read(path, folder) for path in paths])
    tested, reasons = _tested(project), {}
    for module in project.modules:
        for name in module.functions:
            if (module, name) not in tested:
                reasons[_task_id(module, name)] = "no test uses it, and its docstring has no examples"
        for node in [] if module.is_for_tests else module.tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("Test"):
                reasons[_task_id(module, node.name)] = "it is a class, and only functions are tasks"
    return reasons


def _task_id(module: Module, name: str) -> str:
    return f"{module.path.with_suffix('')}/{name}"


def _tested(project: Project) -> dict[tuple[Module, str], dict[Module, list[str]]]:
    """The functions that are tasks, each with the pytest tests that use it."""
    functions = [(module, function) for module in project.modules for function in module.functions.values()]
    with_examples = [(module, function.name) for module, function in functions if _has_examples(function)]
    return {key: {} for key in with_examples} | project.tests_by_function()


def _has_examples(function: Function) -> bool:
    try:
        return bool(doctest.DocTestParser().get_examples(ast.get_docstring(function) or ""))
    except ValueError:  # doctest cannot read them
        return False


def _stub_and_body(function: Function, module: Module) -> tuple[str, str]:
    """A function that is yet to be written has no body."""
    lines = module.source.split("\n")
    statements = function.body[ast.get_docstring(function) is not None :]
    first, last = _first_line(function) - 1, function.end_lineno
    if not statements:
        return _text(lines[first:last]), ""
    start = _first_line(statements[0]) - 1
    before = lines[start].encode()[: statements[0].col_offset].decode()
    if before.strip():  # as in `def double(x): return 2 * x`
        lines[start : start + 1] = [before.rstrip("; "), f"    {lines[start].removeprefix(before)}"]
        start, last = start + 1, (last or 0) + 1
    head = function.body[0].end_lineno if statements != function.body else first + 1
    while start > (head or 0) and lines[start - 1].strip()[:1] in ("", "#"):  # a comment is part of the answer
        start -= 1
    is_written = not all(_PLACEHOLDER.match(ast.unparse(statement)) for statement in statements)
    return _text(lines[first:start]), _text(lines[start:last]).lstrip("\n") if is_written else ""


def _context(function: Function, module: Module) -> str:
    """What a prompt shows of the file: its imports, and what the function uses. Of a helper, only how to call it."""
    used = names_used([function], [module], stop=module.functions)
    wanted = {part for name in used - {function.name} for part in module.definitions.get(name, ())}
    is_written = bool(_stub_and_body(function, module)[1])
    lines, parts = module.source.split("\n"), []
    for node in module.tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            if "pytest" not in ast.unparse(node):
                parts.append(_text(lines[node.lineno - 1 : node.end_lineno]))
        elif isinstance(node, Function):
            if node in wanted:  # its body may be another task's answer
                stub = _stub_and_body(node, module)[0]
                indent = re.match(r"\s*", lines[node.body[0].lineno - 1])[0] or "    "  # type: ignore[index]
                parts.append(f"\n{stub}{indent}...\n")
        elif node in wanted or (not is_written and isinstance(node, ast.Assign | ast.AnnAssign)):
            parts.append(_text(lines[_first_line(node) - 1 : node.end_lineno]))
    return "".join(parts).lstrip("\n") + "\n\n" if parts else ""


def _source_of_tests(ids: list[str], module: Module) -> str:
    names = {test.split("::")[1] for test in ids}
    return "\n".join(ast.unparse(node) for node in module.tree.body if getattr(node, "name", "") in names)


def _first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])


def _text(lines: list[str]) -> str:
    return "\n".join(lines) + "\n"
