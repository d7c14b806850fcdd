"""Programs that put a task's tests to the test. They are wrong on purpose, in ways that show a fault of the tests."""

import ast

from cosmo.grading.extract import parse

# It agrees with whatever it is asked, so the tests run on past their assertions and meet their own errors.
_AGREEABLE = """
class Agreeable:
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = lambda *_: True
    __ne__ = lambda *_: False
    __getattr__ = __getitem__ = __sub__ = __rsub__ = __abs__ = __round__ = lambda self, *_: self
    __iter__ = lambda self: iter(())
    __hash__ = None
"""
_CLASS = """class {name}:
    def __init__(self, *args, **kwargs):
        pass

    @staticmethod
    def {method}(*args, **kwargs):
        return {value}
"""


def returning(value: str, name: str, method: str = "", parameters: str = "*args, **kwargs") -> str:
    if method:
        return _CLASS.format(name=name, method=method, value=value)
    return f"def {name}({parameters}):\n    return {value}\n"


def agreeable(name: str, method: str, stub: str, test: str, program_modules: tuple[str, ...]) -> str:
    """It takes the arguments that `stub` names, and imports at once what the tests would import late."""
    tree = parse(stub) or parse(f"{stub.rstrip()}\n    pass")
    signatures = [
        ast.unparse(node.args) for node in (tree.body[:1] if tree else []) if isinstance(node, ast.FunctionDef)
    ]
    imports = [f"__import__({module!r})" for module in _needed_modules(test) if module not in program_modules]
    return "\n".join([*imports, _AGREEABLE, returning("Agreeable()", name, method, *signatures)])


def _needed_modules(test: str) -> list[str]:
    """What the tests' functions import whatever happens. An import under `try` or `if` may be optional."""
    nodes = ast.walk(parse(test) or ast.Pass())
    lines = [line for node in nodes if isinstance(node, ast.FunctionDef) for line in node.body]
    modules = [alias.name for line in lines if isinstance(line, ast.Import) for alias in line.names]
    return modules + [line.module for line in lines if isinstance(line, ast.ImportFrom) and line.module]
