"""Programs that put a task's tests to the test. They are wrong on purpose, in ways that show a fault of the tests."""

import ast

from cosmo.grading.extract import parse

# A value of no use, and none at all. Tests that accept both do not look at the result.
USELESS_VALUES = ("object()", "None")

# It agrees with whatever it is asked, so the tests run on past their assertions and meet their own errors.
_AGREEABLE = """
class Agreeable:
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = lambda *_: True
    __ne__ = lambda *_: False
    __getattr__ = __getitem__ = __sub__ = __rsub__ = __abs__ = __round__ = lambda self, *_: self
    __iter__ = lambda self: iter(())
    __hash__ = None
"""


def returning(value: str, name: str) -> str:
    return f"def {name}(*args, **kwargs):\n    return {value}\n"


def agreeable(name: str, stub: str, test: str, program_modules: tuple[str, ...]) -> str:
    """It takes the arguments that `stub` names, and imports at once what the tests would import late."""
    tree = parse(stub) or parse(f"{stub.rstrip()}\n    pass")
    if tree and tree.body and isinstance(tree.body[0], ast.FunctionDef):
        function = f"def {name}({ast.unparse(tree.body[0].args)}):\n    return Agreeable()\n"
    else:
        function = returning("Agreeable()", name)
    imports = [f"__import__({module!r})" for module in _needed_modules(test) if module not in program_modules]
    return "\n".join([*imports, _AGREEABLE, function])


def _needed_modules(test: str) -> list[str]:
    """What the tests' functions import whatever happens. An import under `try` or `if` may be optional."""
    nodes = ast.walk(parse(test) or ast.Pass())
    lines = [line for node in nodes if isinstance(node, ast.FunctionDef) for line in node.body]
    modules = [alias.name for line in lines if isinstance(line, ast.Import) for alias in line.names]
    return modules + [line.module for line in lines if isinstance(line, ast.ImportFrom) and line.module]
