"""The columns of a job's result, and of the table that it should give."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

import pandas as pd

from cosmo.errors import require
from cosmo.grading.jail import Reply, tables
from cosmo.store.literals import literal
from cosmo.tasks.data_files import DataFile
from cosmo.tasks.rows import Cells
from cosmo.tasks.table_cells import ENGLISH, EUROPEAN, MISSING, PLAIN, Notation
from cosmo.tasks.table_files import read_table

_SPARK_INTERVAL = re.compile(r"INTERVAL '(-?)(\d+) ?([\d:.]*)' DAY.*")
_DATES = [
    day + time for day in ("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d") for time in ("", " %H:%M", " %H:%M:%S")
]


@dataclass(frozen=True)
class Column:
    name: str  # '' for the labels of a pandas index that has no name
    values: Cells  # as JSON holds them, or Decimals
    kind: str = ""  # 'decimal', 'duration' or 'time'
    notation: Notation | None = None  # of a CSV file's column, whose values are all text

    def beside(self, wanted: "Column") -> tuple[Cells, Cells]:
        """Its values, and the wanted ones. A CSV file has no types, so its cells are read as what this column holds."""
        if not wanted.notation:
            return self.values, wanted.values
        ours = [None if value == "" else value for value in self.values]  # CSV cannot tell them apart
        types, texts = set(map(type, ours)), {value for value in ours if isinstance(value, str)}
        cells = {cell: cell.strip() for cell in set(wanted.values) - texts - {None}}
        may_be_text = not self.kind and (texts or types == {type(None)})  # and then so may NA
        missing = ("NaN",) if may_be_text else ("", *MISSING)
        dates = _dates(set(cells.values()) - set(missing)) if self.kind == "time" else {}
        read = {}
        for cell, bare in cells.items():
            with suppress(ValueError):
                read[cell] = None if bare in missing else dates.get(bare) or self._read(bare, types, wanted.notation)
        return ours, [read[cell] if cell in read else tables.plain(cell) for cell in wanted.values]

    def _read(self, cell: str, types: set[type], notation: Notation) -> object:
        number = notation.read(cell) or ENGLISH.read(cell) or EUROPEAN.read(cell)
        if number and types & {int, float, Decimal}:
            if re.fullmatch(r"[-+]?\d+", number):
                return int(number)
            exact = Decimal(number)  # unless it has the long tail that only a float prints with
            return exact if Decimal in types and not _is_a_floats(exact) else tables.plain(float(number))
        if bool in types and cell.lower() in ("true", "false"):
            return cell.lower() == "true"
        if self.kind == "duration" and not number:
            sparks = _SPARK_INTERVAL.fullmatch(cell)
            length = pd.Timedelta(f"{sparks[2]} days {sparks[3]}" if sparks else cell)
            return tables.plain(-length if sparks and sparks[1] else length)
        if types & {list, dict}:
            return tables.plain(literal(cell))
        raise ValueError("it is text")


def _is_a_floats(number: Decimal) -> bool:
    return not number.is_finite() or (15 <= len(number.as_tuple().digits) <= 17 and number != round(number, 6))


def _dates(cells: set[str]) -> dict[str, str]:
    """As a spreadsheet writes them, if they all read in just one way."""
    readings = []
    for form in _DATES:
        with suppress(ValueError):
            readings.append({cell: tables.plain(datetime.strptime(cell, form)) for cell in cells})
    return readings[0] if len(readings) == 1 else {}


def columns_of(reply: Reply) -> list[Column]:
    columns = []
    for place, (name, kind) in enumerate(zip(reply["columns"], reply["kinds"], strict=True)):
        values = [row[place] for row in reply["rows"]]
        if kind == "decimal":
            values = [Decimal(value) if isinstance(value, str) and PLAIN.read(value) else value for value in values]
        columns.append(Column(name.strip(), values, kind))
    return columns


def expected_columns(file: DataFile) -> list[Column]:
    table, written = read_table(file)
    reply = tables.from_arrow(table.slice(0, tables.most_rows(table.num_columns) + 1))
    require(not reply["cut"], f"{file.path} is over the limit for a result, {tables.MAX_CELLS:,} cells or 30 MB")
    reply["columns"] = [re.sub(r"^__index_level_\d+__$", "", name) for name in reply["columns"]]
    columns = columns_of(reply)
    if written:
        columns = [Column(own.name, own.values, notation=one) for own, one in zip(columns, written, strict=True)]
    # pandas saves its row numbers too, unless it is told not to.
    return [column for column in columns if column.name or not all(str(value).isdigit() for value in column.values)]
