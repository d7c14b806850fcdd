"""Counting the tests that hold, for partial credit. That takes a run of its own, which gives no verdict."""

import ast
import builtins
from collections.abc import Iterator
from contextlib import contextmanager

_NAME = "__one_test__"


class Score:
    """A test is one of unittest's or pytest's, one of EvalPlus's inputs, or elsewhere one `assert` as it is reached."""

    def __init__(self, counting: bool) -> None:
        self.counting = counting  # if not, the first failure ends the tests
        self.tried = self.held = 0
        self._in_runner = False

    def note(self, held: bool) -> None:
        self.tried += 1
        self.held += held

    @contextmanager
    def one_test(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            if self._in_runner or not self.counting:
                raise
            self.note(False)
        else:
            if not self._in_runner:
                self.note(True)

    @contextmanager
    def runner(self) -> Iterator[None]:
        """unittest and pytest count whole tests, so there a failed `assert` still ends its test."""
        self._in_runner = True
        try:
            yield
        finally:
            self._in_runner = False

    def prepared(self, source: str) -> str | ast.Module:
        """While counting, each `assert` of the tests is a test of its own."""
        if not self.counting:
            return source
        setattr(builtins, _NAME, self.one_test)
        return ast.fix_missing_locations(_EachAssert().visit(ast.parse(source)))


class _EachAssert(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        if isinstance(node.test, ast.Constant) and node.test.value:  # HumanEval has many an `assert True`
            return node
        call = ast.Call(ast.Name(_NAME, ast.Load()), [], [])
        return ast.copy_location(ast.With([ast.withitem(call)], [node]), node)
