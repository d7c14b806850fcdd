"""A list, set or mapping that a CSV file keeps in one cell, as JSON or as Python, numpy or pandas prints it."""

import ast
import datetime
import json
import re

_WORDS = {"true": True, "false": False, "inf": float("inf"), **dict.fromkeys(("null", "nan", "NaT"))}
_TIMES = {"date": datetime.date, "datetime": datetime.datetime, "time": datetime.time, "timedelta": datetime.timedelta}
_TEXT = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM_AND_GAP = re.compile(rf"""({_TEXT}|[\w.\])])(\s+(?=[\w.'"\[-]))?""")


def literal(cell: str) -> object:
    """Nothing in it is run. Raises ValueError for any other text."""
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        pass
    # numpy prints no commas, and Python would join two strings that have none between them.
    source = _ITEM_AND_GAP.sub(lambda found: found[1] + ("," if found[2] else ""), cell.strip())
    try:
        return ast.literal_eval(_Values().visit(ast.parse(source, mode="eval")))
    except (SyntaxError, TypeError, ArithmeticError, RecursionError, MemoryError) as error:
        raise ValueError(error) from None


class _Values(ast.NodeTransformer):
    """Puts constants in place of the names and calls that values print as."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_WORDS[node.id]) if node.id in _WORDS else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = ast.unparse(node.func).rpartition(".")[2]
        if name in _TIMES:
            named = {str(word.arg): ast.literal_eval(word.value) for word in node.keywords}
            return ast.Constant(_TIMES[name](*map(ast.literal_eval, node.args), **named))
        if name == "Decimal" and node.args:
            return ast.Constant(float(ast.literal_eval(node.args[0])))
        return self.visit(node.args[0]) if len(node.args) == 1 else node  # np.int64(1), Timestamp('2025-03-01') ...
