"""When a result is a Mini-World task's answer."""

from cosmo.tasks.miniworld.tables import Row
from cosmo.tasks.rows import Cells, lacking, same


def difference(columns: list[str], rows: list[Cells], expected: list[Row], ordered: bool) -> str:
    """How a result differs from the expected rows, without giving them away, or '' if it does not."""
    if sorted(columns) != sorted(expected[0]):
        return "wrong columns"
    wanted = [[row[name] for name in columns] for row in expected]
    if len(rows) != len(wanted) or lacking(rows, wanted):
        return "wrong rows"
    return "wrong order" if ordered and not same(rows, wanted) else ""
