"""Ties in a job's sort. Rows that tie are right in either order, and either is right as the last to be kept."""

import re
from collections.abc import Sequence
from contextlib import suppress

from cosmo.tasks.rows import same
from cosmo.tasks.table_columns import Column

_SORT_CALL = re.compile(
    r"\.(?:sort_values|orderBy|sort|nlargest|nsmallest)\(((?:[^()]|\([^()]*\))*)|(?i:order by )(.*)"
)
_SORTS = re.compile(r"(?is)\b(sort|order(ed)?(?= by| them| the)|rank|first\b|descending|ascending).*")
_TIES = re.compile(r"(?i)\b(ties?|tied|equal|stable|(same|original)(?! column))\b")
_FREE = re.compile(r"(?i)\b(any|either) order\b")
_LIMIT = re.compile(r"(?s)(.*(?:\.(?:head|limit|nlargest|nsmallest)\((?:n=)?|(?i:limit )))(\d+)(.*)")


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


def with_one_more_row(reference: str) -> str:
    """A reference that keeps only its first rows, made to keep one more. For any other, ''."""
    found = _LIMIT.fullmatch(reference)
    return f"{found[1]}{int(found[2]) + 1}{found[3]}" if found else ""


def ends_in_a_tie(columns: list[Column], keys: Sequence[str]) -> bool:
    differing = {column.name for column in columns if not same(*column.values[-2:])}
    return bool(differing) and differing.isdisjoint(keys)


def _rises_or_falls(column: Column) -> bool:
    values = [value for value in column.values if value is not None]
    with suppress(TypeError, ValueError):  # a CSV file's numbers are text
        values = [float(column.notation.read(value) or value) for value in values] if column.notation else values
    with suppress(TypeError):
        return len(set(values)) > 1 and values in (sorted(values), sorted(values, reverse=True))
    return False
