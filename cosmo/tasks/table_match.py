"""Whether a job's result is the wanted table. Rows that tie in its sort are right in either order."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING

from cosmo.errors import CosmoError
from cosmo.grading.jail import Reply
from cosmo.grading.jail.tables import in_order
from cosmo.tasks.rows import lacking, same
from cosmo.tasks.table_columns import Column, columns_of

if TYPE_CHECKING:
    from cosmo.tasks.table_task import TableTask

_SORT_CALL = re.compile(
    r"\.(?:sort_values|orderBy|sort|nlargest|nsmallest)\(((?:[^()]|\([^()]*\))*)|(?i:order by )(.*)"
)
_SORTS = re.compile(r"(?is)\b(sort|order(ed)?(?= by| them| the)|rank|first\b|descending|ascending).*")
_TIES = re.compile(r"(?i)\b(ties?|tied|equal|stable|(same|original)(?! column))\b")
_FREE = re.compile(r"(?i)\b(any|either) order\b")


def fault(task: "TableTask", reply: Reply) -> str:
    """What is wrong with a program's table, or ''. For the reference itself, the fault may be the job's."""
    if reply["cut"]:
        return "wrong rows: far too many"
    wanted = columns_of(reply["reference"]) if task.expected_rows is None else task.expected_rows
    keys = sort_keys(task.request, task.reference, wanted) if isinstance(task.ordered, bool) else task.ordered
    for key in set(keys) - {column.name for column in wanted}:
        raise CosmoError(f"{task.task_id}: `ordered` names {key!r}, which is not a column of the right result.")
    if reply["trusted"] and len(reply.get("longer", {}).get("rows", ())) == len(reply["rows"]) + 1 > 1:
        differing = {column.name for column in columns_of(reply["longer"]) if not same(*column.values[-2:])}
        if differing and differing.isdisjoint(keys):
            return "the last row that it keeps ties with the next, so either is right. Say in the request which to keep"
    # Spark has no sets. It gives one as a list, in no fixed order.
    sets = "collect_set" in task.reference and not re.search("sort_array|array_sort", task.reference)
    problem = mismatch(columns_of(reply), wanted, keys if task.ordered else (), task.visible or reply["trusted"], sets)
    is_unsteady = problem and reply["trusted"] and not task.expected  # it has met its own earlier result
    return f"it gives another result each time ({problem})" if is_unsteady else problem


def mismatch(
    result: list[Column],
    wanted: list[Column],
    order_by: Sequence[str] = (),
    in_detail: bool = False,
    sets: bool = False,
) -> str:
    """How a result differs from the wanted one, or ''. Only `in_detail` gives anything away.

    Neighbours that agree in the columns `order_by` may come in any order. With `sets`, so may the items of a list.
    """
    count, wanted_count = (len(table[0].values) if table else 0 for table in (result, wanted))
    pairs = _paired(result, wanted, needs_labels=wanted_count > 1)
    if not pairs:
        ours, theirs = ([column.name or "(its index)" for column in table] for table in (result, wanted))
        return f"wrong columns: {ours}, not {theirs}" if in_detail else "wrong columns"
    if count != wanted_count:
        return f"wrong rows: {count}, not {wanted_count}" if in_detail else "wrong rows"
    sides = zip(*(ours.beside(theirs) for ours, theirs in pairs), strict=True)
    rows, expected = ([list(row) for row in zip(*side, strict=True)] for side in sides)
    for row in [*rows, *expected] if sets else ():
        row[:] = [in_order(cell) if isinstance(cell, list) else cell for cell in row]
    names, missing = [theirs.name for _, theirs in pairs], lacking(rows, expected)
    if missing:
        return f"wrong rows: it lacks {dict(zip(names, missing, strict=True))}" if in_detail else "wrong rows"
    keys = [[cell for name, cell in zip(names, row, strict=True) if name in order_by] for row in expected]
    starts = [place for place in range(1, count) if not same(keys[place - 1], keys[place])]
    ties = [slice(*ends) for ends in pairwise([0, *starts, count])] if starts else []
    return "wrong order" if any(lacking(rows[tie], expected[tie]) for tie in ties) else ""


def _paired(result: list[Column], wanted: list[Column], needs_labels: bool) -> list[tuple[Column, Column]]:
    """By name, in any order, or nothing if they differ. An index with no name goes with any column that is left."""
    left, pairs = dict(enumerate(result)), {}
    for theirs in sorted(wanted, key=lambda column: not column.name):
        places = [place for place, ours in left.items() if ours.name == theirs.name or not theirs.name]
        if not places and theirs.name == "index":  # as `reset_index` calls it
            places = [place for place, ours in left.items() if not ours.name]
        if len(places) > 1:  # after a join, two may have one name, and only their values tell them apart
            places.sort(key=lambda place: not _has_the_values(left[place], theirs))
        if places:
            pairs[places[0]] = left.pop(places[0]), theirs
        elif theirs.name or needs_labels:
            return []
    return [] if any(ours.name for ours in left.values()) else [pairs[place] for place in sorted(pairs)]


def _has_the_values(ours: Column, theirs: Column) -> bool:
    rows, expected = ([[value] for value in side] for side in ours.beside(theirs))
    return len(rows) == len(expected) and not lacking(rows, expected)


def sort_keys(request: str, reference: str, wanted: list[Column]) -> list[str]:
    """Those that the reference's sorts name, or else the request. All, where in doubt or the request breaks ties."""
    names, asked = [column.name for column in wanted], _SORTS.search(request)
    if not _FREE.search(request) and (_TIES.search(request) or (asked and re.search(r"\bthen\b", asked[0]))):
        return names
    sorts = " ".join(map("".join, _SORT_CALL.findall(reference)))
    for text in (sorts, asked[0] if asked else ""):
        named = [name for name in names if name and re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", text)]
        if named:
            return named
    is_sorted = sorts or asked or "value_counts" in reference
    return [column.name for column in wanted if is_sorted and _rises_or_falls(column)] or names


def _rises_or_falls(column: Column) -> bool:
    values = [value for value in column.values if value is not None]
    with suppress(TypeError, ValueError):  # a CSV file's numbers are text
        values = [float(column.notation.read(value) or value) for value in values] if column.notation else values
    with suppress(TypeError):
        return len(set(values)) > 1 and values in (sorted(values), sorted(values, reverse=True))
    return False
