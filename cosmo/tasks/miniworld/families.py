"""The nine families of step. Each draws an operation, ways to ask for it, and the near misses to tell it from."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from cosmo.tasks.miniworld import operations as op
from cosmo.tasks.miniworld.tables import Domain

NEW_NAMES = ("total", "score", "value", "metric", "extra")
WORDING_ODDS = (10, 10, 1)  # the third way of saying anything is rare


@dataclass(frozen=True)
class Shape:
    """The columns that the next step can use."""

    domain: Domain
    numbers: tuple[str, ...]
    texts: tuple[str, ...]
    dates: tuple[str, ...]
    unique: str | None  # a column that breaks every tie between different rows
    names: tuple[str, ...] = NEW_NAMES  # not yet taken

    def adding(self, name: str, number: bool = True) -> "Shape":
        free = tuple(other for other in self.names if other != name)
        return replace(self, numbers=(*self.numbers, name) if number else self.numbers, names=free)


@dataclass(frozen=True)
class Step:
    words: str
    operation: op.Operation
    misses: list[op.Operation]
    shape: Shape  # after this step
    habit: str = ""  # the systematic bug that the `misled` start is taught in its place
    ordered: bool = False


def _say(rng: random.Random, *wordings: str) -> str:
    return rng.choices(wordings, WORDING_ODDS)[0]


def _habit(operation: op.Operation, right: str, wrong: str) -> str:
    return operation.code.replace(right, wrong) if right in operation.code else ""


_SIGNS = {
    ">": ("above", "greater than", "in excess of"),
    ">=": ("at least", "not below", "no less than"),
    "<": ("below", "less than", "short of"),
    "<=": ("at most", "not above", "no greater than"),
}
_STATISTICS = {
    "sum": ("sum", "grand total", "tally"),
    "avg": ("average", "mean", "expectation"),
    "min": ("minimum", "smallest", "floor"),
    "max": ("maximum", "largest", "peak"),
    "count": ("count", "number of known values", "population"),
}
_DIRECTIONS = {
    "desc": ("highest first", "descending", "from the top"),
    "asc": ("lowest first", "ascending", "from the bottom"),
}
_OPPOSITE = {"asc": "desc", "desc": "asc"}


def _keep(rng: random.Random, condition: str) -> str:
    return _say(
        rng, f"keep rows where {condition}", f"take only rows whose {condition}", f"discard rows unless {condition}"
    )


def _add(rng: random.Random, name: str, value: str) -> str:
    return _say(rng, f"add {name} as {value}", f"put {value} in a column {name}", f"let {name} hold {value}")


def filter_(shape: Shape, rng: random.Random) -> Step | None:
    if shape.texts and rng.random() < 0.3:
        column, sign = rng.choice(shape.texts), rng.choice(("==", "!="))
        word, other = rng.sample(shape.domain.words[column], 2)
        verb = _say(rng, "is", "equals", "matches") if sign == "==" else _say(rng, "is not", "differs from", "avoids")
        misses = [op.compare(column, "!=" if sign == "==" else "==", word), op.compare(column, sign, other)]
        return Step(_keep(rng, f"{column} {verb} {word}"), op.compare(column, sign, word), misses, shape)
    if not shape.numbers:
        return None
    column, sign, value = rng.choice(shape.numbers), rng.choice(list(_SIGNS)), rng.randint(2, 7)
    misses = [op.compare(column, other, value) for other in _SIGNS if other != sign]
    misses += [op.compare(column, sign, value + shift) for shift in (-1, 1)]
    habit = op.compare(column, {">=": ">", "<=": "<"}[sign], value).code if "=" in sign else ""
    words = _keep(rng, f"{column} is {_say(rng, *_SIGNS[sign])} {value}")
    return Step(words, op.compare(column, sign, value), misses, shape, habit)


def derive(shape: Shape, rng: random.Random) -> Step | None:
    if not shape.numbers:
        return None
    name, left, sign = rng.choice(shape.names), rng.choice(shape.numbers), rng.choice("+-*")
    others = [column for column in shape.numbers if column != left]
    right: str | int = rng.choice(others) if others and rng.random() < 0.6 else rng.randint(2, 7)
    verb = {"+": ("plus", "increased by", "on top of"), "-": ("minus", "reduced by", "net of")}.get(
        sign, ("times", "multiplied by", "scaled by")
    )
    misses = [op.arithmetic(name, left, other, right) for other in "+-*" if other != sign]
    words = _add(rng, name, f"{left} {_say(rng, *verb)} {right}")
    return Step(words, op.arithmetic(name, left, sign, right), misses, shape.adding(name))


def aggregate(shape: Shape, rng: random.Random) -> Step | None:
    if not (shape.numbers and shape.texts) or shape.unique != "id":
        return None
    name, key, column = rng.choice(shape.names), rng.choice(shape.texts), rng.choice(shape.numbers)
    function = rng.choice(list(_STATISTICS))
    value = f"the {_say(rng, *_STATISTICS[function])} of {column}"
    words = _say(
        rng,
        f"for each {key} give {value} as {name}",
        f"group by {key} and call {value} {name}",
        f"collapse to one row per {key} with {name} being {value}",
    )
    operation = op.aggregate(name, key, function, column)
    misses = [op.aggregate(name, key, other, column) for other in _STATISTICS if other != function]
    after = replace(shape, numbers=(), texts=(key,), dates=(), unique=key).adding(name)
    return Step(words, operation, misses, after, _habit(operation, "F.avg(", "F.average("))


def join(shape: Shape, rng: random.Random) -> Step | None:
    domain = shape.domain
    if domain.key not in shape.texts:
        return None
    other, key = domain.lookup, domain.key
    wordings = {
        "inner": (
            f"inner join {other} on {key}",
            f"attach {other} by {key}, dropping rows with no match",
            f"pair rows with their {other} by {key}, matches only",
        ),
        "left": (
            f"left join {other} on {key}",
            f"attach {other} by {key}, keeping rows with no match",
            f"look up {other} by {key} where possible",
        ),
        "left_anti": (
            f"anti join {other} on {key}",
            f"keep rows whose {key} is not in {other}",
            f"find the {key} orphans against {other}",
        ),
    }
    how = rng.choice(list(wordings))
    if how != "left_anti":
        shape = replace(shape, numbers=(*shape.numbers, domain.lookup_number), texts=(*shape.texts, domain.lookup_text))
    operation, misses = op.join(domain, how), [op.join(domain, kind) for kind in wordings if kind != how]
    return Step(_say(rng, *wordings[how]), operation, misses, shape, operation.code.replace(".join(", ".merge("))


def deduplicate(shape: Shape, rng: random.Random) -> Step | None:
    if shape.unique != "id":
        return None
    if rng.random() < 0.3:
        words = _say(rng, "remove duplicate rows", "keep distinct rows", "leave one copy of each row")
        return Step(words, op.select((), True), [], shape, ".unique()")
    text, second = rng.choice(shape.texts), rng.choice(shape.numbers + shape.texts)
    columns = tuple(dict.fromkeys((text, second)))
    names = " and ".join(columns)
    words = _say(
        rng,
        f"list the distinct {names}",
        f"keep just {names} without duplicates",
        f"show which {names} occur, once each",
    )
    after = replace(
        shape,
        numbers=tuple(name for name in columns if name in shape.numbers),
        texts=tuple(name for name in columns if name in shape.texts),
        dates=(),
        unique=text if second in shape.numbers else None,  # with the number, which is the only one to sort by
    )
    operation = op.select(columns, True)
    return Step(words, operation, [op.select(columns, False)], after, operation.code.replace(".distinct(", ".unique("))


def nulls(shape: Shape, rng: random.Random) -> Step | None:
    if shape.numbers and rng.random() < 0.4:
        column, value = rng.choice(shape.numbers), rng.randint(0, 7)
        words = _say(
            rng,
            f"fill missing {column} with {value}",
            f"replace null {column} by {value}",
            f"let {column} default to {value}",
        )
        return Step(words, op.fill(column, value), [op.fill(column, value + 1), op.nulls(column, False)], shape)
    column, keep = rng.choice(shape.numbers + shape.texts + shape.dates), rng.random() < 0.3
    if keep:
        words = _keep(rng, f"{column} is {_say(rng, 'null', 'missing', 'blank')}")
    else:
        words = _say(
            rng, f"drop rows where {column} is null", f"remove rows with no {column}", f"insist on a known {column}"
        )
    operation = op.nulls(column, keep)
    return Step(words, operation, [op.nulls(column, not keep)], shape, _habit(operation, ".isNotNull(", ".notna("))


def strings_dates(shape: Shape, rng: random.Random) -> Step | None:
    of_dates = {
        "year": ("the year of", "the year in", "the vintage of"),
        "month": ("the month of", "the month in", "the place in the calendar, 1 to 12, of"),
        "dayofmonth": ("the day of", "the day number in", "the date within the month of"),
    }
    of_texts = {
        "upper": ("upper case", "the capitals of", "a shouted"),
        "lower": ("lower case", "the small letters of", "an uncapitalised"),
        "length": ("the length of", "the number of letters in", "the width of"),
    }
    column, name = rng.choice(shape.texts + shape.dates * 2), rng.choice(shape.names)
    functions = of_dates if column in shape.dates else of_texts
    function = rng.choice(list(functions))
    misses = [op.call(name, other, column) for other in functions if other != function]
    operation = op.call(name, function, column)
    habit = _habit(operation, "F.length(", "F.len(")
    after = shape.adding(name, number=function in ("length", "month"))
    return Step(_add(rng, name, f"{_say(rng, *functions[function])} {column}"), operation, misses, after, habit)


def sort_limit(shape: Shape, rng: random.Random) -> Step | None:
    if not (shape.numbers and shape.unique) or (shape.unique != "id" and len(shape.numbers) > 1):
        return None
    column, direction, tie = rng.choice(shape.numbers), rng.choice(("asc", "desc")), shape.unique
    count = rng.choice((None, 2, 3, 4, 5))
    order = f"{column} {_say(rng, *_DIRECTIONS[direction])}"
    words = _say(
        rng,
        f"sort by {order}, ties by {tie}",
        f"order by {order}, ties by {tie}",
        f"line up by {order}, {tie} deciding draws",
    )
    misses = [op.top(column, _OPPOSITE[direction], tie, "asc", count), op.top(column, direction, tie, "desc", count)]
    if count:
        words += _say(rng, f" and keep the first {count}", f" and limit to {count}", f" and stop after {count}")
        misses.append(op.top(column, direction, tie, "asc", count + 1))
    operation = op.top(column, direction, tie, "asc", count)
    return Step(words, operation, misses, shape, operation.code.replace(".orderBy(", ".sort_values("), ordered=True)


def window(shape: Shape, rng: random.Random) -> Step | None:
    if not (shape.numbers and shape.texts) or shape.unique != "id":
        return None
    name, key, column = rng.choice(shape.names), rng.choice(shape.texts), rng.choice(shape.numbers)
    within = _say(rng, f"within each {key}", f"per {key}", f"among rows of equal {key}")
    if rng.random() < 0.5:
        function = rng.choice(("sum", "min", "max"))
        misses = [op.over_group(name, other, key, column) for other in ("sum", "min", "max") if other != function]
        words = _add(rng, name, f"the {_say(rng, *_STATISTICS[function])} of {column} {within}")
        return Step(words, op.over_group(name, function, key, column), misses, shape.adding(name))
    (function, other), direction = rng.sample(("rank", "dense_rank"), 2), rng.choice(("asc", "desc"))
    misses = [op.rank(name, other, key, column, direction), op.rank(name, function, key, column, _OPPOSITE[direction])]
    value = f"the {function.replace('_', ' ')} by {column} {_say(rng, *_DIRECTIONS[direction])} {within}"
    habit = misses[1].code if direction == "desc" else ""
    return Step(
        _add(rng, name, value), op.rank(name, function, key, column, direction), misses, shape.adding(name), habit
    )


FAMILIES: dict[str, Callable[[Shape, random.Random], Step | None]] = {
    "filter": filter_,
    "derive": derive,
    "aggregate": aggregate,
    "join": join,
    "deduplicate": deduplicate,
    "nulls": nulls,
    "strings_dates": strings_dates,
    "sort_limit": sort_limit,
    "window": window,
}
