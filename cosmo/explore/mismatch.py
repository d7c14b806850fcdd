"""Where a table differs from the expected one, for a person. The policy is told only "wrong rows"."""

from collections import Counter

from cosmo.explore.markup import Table
from cosmo.tasks.miniworld.compare import difference
from cosmo.tasks.miniworld.tables import Row


def compare(given: Table, expected: list[Row], ordered: bool) -> tuple[str, Table, Table]:
    """The difference in words, then the expected table and the given one. It agrees with the grader's `difference`."""
    wanted = Table.of(expected)
    if sorted(given.columns) != sorted(wanted.columns):
        return _columns(wanted, given), wanted, given
    # The order of columns is free, and like tables are easier to compare.
    places = [given.columns.index(name) for name in wanted.columns]
    given = Table(wanted.columns, [[row[place] for place in places] for row in given.rows])
    words = _rows(wanted, given) or (_order(wanted, given) if ordered else "")
    return words, wanted, given


def _columns(wanted: Table, given: Table) -> str:
    missing = [name for name in wanted.columns if name not in given.columns]
    extra = [name for name in dict.fromkeys(given.columns) if name not in wanted.columns]
    repeated = [name for name, count in Counter(given.columns).items() if count > 1]
    wanted.bad_columns = {place for place, name in enumerate(wanted.columns) if name in missing}
    given.bad_columns = {place for place, name in enumerate(given.columns) if name in extra + repeated}
    found = {"Missing": missing, "Not asked for": extra, "There more than once": repeated}
    return " ".join(f"{what}: {', '.join(map(repr, names))}." for what, names in found.items() if names)


def _rows(wanted: Table, given: Table) -> str:
    missing, extra = list(range(len(wanted.rows))), []
    for number, row in enumerate(given.rows):
        twin = next((other for other in missing if _same(row, wanted.rows[other])), None)
        if twin is None:
            extra.append(number)
        else:
            missing.remove(twin)
    whole = set(range(len(wanted.columns)))
    wanted.bad_cells, given.bad_cells = dict.fromkeys(missing, whole), dict.fromkeys(extra, whole)
    changed = _pair_up(wanted, given) if len(missing) == len(extra) else set()
    if changed:
        names = ", ".join(repr(wanted.columns[place]) for place in sorted(changed))
        return f"The values of {names} differ in {_numbered(extra)} of yours."
    sentences = [f"You lack {_numbered(missing)} of the expected table."] if missing else []
    sentences += [f"The expected table lacks {_numbered(extra)} of yours."] if extra else []
    return " ".join(sentences)


def _pair_up(wanted: Table, given: Table) -> set[int]:
    """Where each wrong row is mostly some missing row, marks only the cells that differ. Returns their columns."""
    left, ours, theirs = list(wanted.bad_cells), {}, {}
    for number in given.bad_cells:
        faults = {other: _faults(given.rows[number], wanted.rows[other]) for other in left}
        nearest = min(left, key=lambda other: len(faults[other]))
        left.remove(nearest)
        ours[number] = theirs[nearest] = faults[nearest]
    changed = set().union(*ours.values())
    if len(changed) > len(wanted.columns) / 2:
        return set()
    given.bad_cells, wanted.bad_cells = ours, theirs
    return changed


def _order(wanted: Table, given: Table) -> str:
    moved = [number for number, pair in enumerate(zip(given.rows, wanted.rows, strict=True)) if not _same(*pair)]
    wanted.bad_cells = given.bad_cells = {number: set(range(len(wanted.columns))) for number in moved}
    return f"The rows are right, but the order differs at {_numbered(moved)}." if moved else ""


def _faults(row: list[object], other: list[object]) -> set[int]:
    return {place for place, (a, b) in enumerate(zip(row, other, strict=True)) if not _same([a], [b])}


def _same(row: list[object], other: list[object]) -> bool:
    names = [str(place) for place in range(len(row))]
    return not difference(names, [row], [dict(zip(names, other, strict=True))], ordered=False)


def _numbered(rows: list[int], most: int = 8) -> str:
    listed = ", ".join(str(number + 1) for number in rows[:most])
    more = f" and {len(rows) - most} more" if len(rows) > most else ""
    return f"row {listed}" if len(rows) == 1 else f"rows {listed}{more}"
