"""Reading a task's tests before they run, so that none of them is passed over. Nothing here runs code."""

import ast
import builtins
import re
from collections import Counter
from dataclasses import dataclass

from cosmo.grading.extract import parse

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Definition = _Function | ast.ClassDef
_RUNNERS = ("unittest", "pytest")
_MAIN_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")


@dataclass(frozen=True)
class Suite:
    source: str  # what the sandbox runs
    last_line: int = 0  # where its last statement starts: an exit before that would hide tests
    helpers: tuple[str, ...] = ()  # what the tests use themselves, and so is not a test, whatever its name
    modules: tuple[str, ...] = ()  # the names under which the tests import the program
    defect: str = ""  # why some test can never run, or never fail


def read_suite(test: str, entry_point: str, as_published: bool = False) -> Suite:
    """`as_published` leaves a slip in the tests as it is, for a benchmark whose own harness does."""
    tree = parse(test)
    if tree is None:  # the sandbox will say why, unless its interpreter is newer than ours
        return Suite(test)
    nodes = list(ast.walk(tree))
    helpers = _helpers(nodes, entry_point)
    defect = "" if as_published else _buried_test(nodes) or _idle_assertion(nodes)
    modules = _program_modules(nodes, entry_point)

    changed = _open_main_block(tree, test)
    changed |= "main" in test and _remove_runners(nodes)
    if not as_published:
        for scope in nodes:
            if isinstance(scope, ast.Module | ast.ClassDef):
                changed |= _keep_shadowed(scope, helpers)
    source = test
    if changed:
        source = ast.unparse(tree)
        tree = ast.parse(source)
    last_line = tree.body[-1].lineno if tree.body else 0
    return Suite(source, last_line, tuple(sorted(helpers)), modules, defect)


def free_names(test: str, prompt: str) -> set[str]:
    """The names that the tests use and that neither they nor the prompt give a meaning."""
    used, bound = set(), {*dir(builtins), *re.findall(r"\w+", prompt)}
    for node in ast.walk(parse(test) or ast.Pass()):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            used.add(node.id)
        else:
            for field in ("id", "arg", "name", "asname", "rest"):  # wherever a node keeps the name that it binds
                bound.add(str(getattr(node, field, "")).partition(".")[0])
    return used - bound


def imported_names(test: str, modules: tuple[str, ...]) -> set[str]:
    """The names that the tests take from the program, which they know as one of `modules`."""
    nodes = list(ast.walk(parse(test) or ast.Pass()))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module in modules]
    reached = {node.attr for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) in modules}
    return reached | {alias.name for node in imports for alias in node.names}


def late_imports(test: str) -> list[str]:
    """What the tests' functions import whatever happens. An import under `try` or `if` may be optional."""
    nodes = ast.walk(parse(test) or ast.Pass())
    lines = [line for node in nodes if isinstance(node, ast.FunctionDef) for line in node.body]
    modules = [alias.name for line in lines if isinstance(line, ast.Import) for alias in line.names]
    return modules + [line.module for line in lines if isinstance(line, ast.ImportFrom) and line.module]


def _is_test(name: str) -> bool:
    return name.lower().startswith(("test", "check"))


def _helpers(nodes: list[ast.AST], entry_point: str) -> set[str]:
    """`test_five()` and `check(entry_point)` only start a test. Any other use of a name makes it a helper."""
    starts = set()
    for node in nodes:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and not _arguments(node.value):
            starts.add(node.value.func)
        elif isinstance(node, ast.Call) and _arguments(node) == [entry_point]:
            starts.add(node.func)
    defined = {node.name for node in nodes if isinstance(node, _Definition)}
    used = {node.id for node in nodes if isinstance(node, ast.Name) and node not in starts}
    return defined & used


def _arguments(call: ast.Call) -> list[str | None]:
    """Each argument's name, or None where it is not a plain name."""
    return [getattr(value, "id", None) for value in [*call.args, *(keyword.value for keyword in call.keywords)]]


def _buried_test(nodes: list[ast.AST]) -> str:
    """A test that is indented into another function, which never calls it."""
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    for outer in nodes:
        if not isinstance(outer, _Function):
            continue
        for inner in outer.body:
            unused_test = isinstance(inner, _Definition) and _is_test(inner.name) and inner.name not in used
            if unused_test and "assert" in ast.unparse(inner):
                return f"{inner.name} lies inside {outer.name}, so it never runs"  # type: ignore[attr-defined]
    return ""


def _idle_assertion(nodes: list[ast.AST]) -> str:
    """A line that looks as if it checked a result, and that wrong results pass."""
    # Under `with` or `try`, a bare comparison may be there to raise an error.
    guarded = {line for node in nodes if isinstance(node, ast.With | ast.Try) for line in node.body}
    for node in nodes:
        match node:
            case ast.Assert(test=ast.Tuple() | ast.GeneratorExp() | ast.ListComp()):
                why = "it asserts a collection, and not what is in it"
            case ast.Call(func=ast.Attribute(attr="assertTrue"), args=[ast.Call(), ast.Constant(int() | float())]):
                why = "assertTrue takes its second argument for a message"
            case ast.Expr(value=ast.Compare(left=ast.Call())) if node not in guarded:
                why = "it compares, but does not assert"
            case _:
                continue
        test = next((f" in {one.name}" for one in nodes if isinstance(one, _Function) and node in ast.walk(one)), "")
        return f"`{ast.unparse(node)[:80]}`{test} cannot fail: {why}"
    return ""


def _program_modules(nodes: list[ast.AST], entry_point: str) -> tuple[str, ...]:
    modules = set()
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module:
            if node.module == "solution" or any(alias.name == entry_point for alias in node.names):
                modules.add(node.module)
        elif isinstance(node, ast.alias) and node.name == "solution":
            modules.add(node.name)
    return tuple(sorted(modules))


def _open_main_block(tree: ast.Module, test: str) -> bool:
    """Tests under `if __name__ == "__main__"` run too. A block that only builds a unittest runner stays shut."""
    opened = False
    for node in tree.body:
        if isinstance(node, ast.If) and ast.unparse(node.test) in _MAIN_GUARDS:
            asserts = any(isinstance(inner, ast.Assert) for inner in ast.walk(node))
            if asserts or "TextTestRunner" not in test:
                node.test, opened = ast.Constant(True), True
    return opened


def _remove_runners(nodes: list[ast.AST]) -> bool:
    """`unittest.main()` and `pytest.main()` would end the process, and the harness does their work."""
    mains = {f"{runner}.main" for runner in _RUNNERS}
    for node in nodes:
        if isinstance(node, ast.Import):
            mains |= {f"{alias.asname}.main" for alias in node.names if alias.name in _RUNNERS}
        elif isinstance(node, ast.ImportFrom) and node.module in _RUNNERS:
            mains |= {alias.asname or "main" for alias in node.names if alias.name == "main"}
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) in mains]
    exiting = [call for call in calls if "exit=False" not in map(ast.unparse, call.keywords)]
    for call in exiting:
        call.func, call.args, call.keywords = ast.Name("int"), [], []  # it gives 0, which as an exit status is success
    return bool(exiting)


def _keep_shadowed(scope: ast.Module | ast.ClassDef, helpers: set[str]) -> bool:
    """Of two tests with one name, Python keeps the last. This gives the first a second name."""
    remaining = Counter(node.name for node in scope.body if isinstance(node, _Definition))
    body = []
    for node in scope.body:
        body.append(node)
        if isinstance(node, _Definition) and node.name not in helpers:
            remaining[node.name] -= 1
            if remaining[node.name] and (_is_test(node.name) or isinstance(node, ast.ClassDef)):
                body += ast.parse(f"{node.name}_of_line_{node.lineno} = {node.name}").body
    added = len(body) > len(scope.body)
    scope.body = body
    return added
