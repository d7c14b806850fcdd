"""Whether a job's result is the wanted table."""

from collections.abc import Sequence
from itertools import pairwise

from cosmo.grading.jail.tables import in_order
from cosmo.tasks.rows import lacking, same
from cosmo.tasks.table_columns import Column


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
    rows, expected = (
        [
            [in_order(cell) if sets and isinstance(cell, list) else cell for cell in row]
            for row in zip(*side, strict=True)
        ]
        for side in sides
    )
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
