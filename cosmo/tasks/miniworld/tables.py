"""Mini-World's three settings, and small tables for them with nulls, duplicates and ties."""

import random
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]
Tables = dict[str, list[Row]]
ROWS = 24
NUMBERS = range(1, 9)


@dataclass(frozen=True)
class Domain:
    """A main table, and a lookup table that shares its `key` column."""

    table: str
    lookup: str
    key: str
    date: str
    numbers: tuple[str, str]
    lookup_number: str
    lookup_text: str
    words: dict[str, tuple[str, ...]]  # the values of each text column, in either table

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(name for name in self.words if name != self.lookup_text)

    @property
    def schemas(self) -> dict[str, dict[str, str]]:
        main = {"id": "bigint"} | dict.fromkeys(self.texts, "string") | dict.fromkeys(self.numbers, "bigint")
        lookup = {self.key: "string", self.lookup_text: "string", self.lookup_number: "bigint"}
        return {self.table: main | {self.date: "date"}, self.lookup: lookup}


DOMAINS = (
    Domain(
        *("orders", "customers", "customer", "placed", ("price", "qty"), "visits", "tier"),
        {
            "customer": ("Acme", "Birch", "Cobalt", "Delta"),
            "city": ("Paris", "Lima", "Oslo", "Nairobi"),
            "item": ("Pen", "Lamp", "Chair"),
            "tier": ("Gold", "Silver"),
        },
    ),
    Domain(
        *("trips", "fleets", "fleet", "started", ("fare", "miles"), "rating", "shift"),
        {
            "fleet": ("Amber", "Blue", "Coral", "Denim"),
            "zone": ("North", "East", "Harbour", "Airport"),
            "vehicle": ("Van", "Bike", "Sedan"),
            "shift": ("Early", "Late"),
        },
    ),
    Domain(
        *("readings", "sensors", "sensor", "taken", ("level", "load"), "version", "maker"),
        {
            "sensor": ("Alpha", "Beta", "Gamma", "Omicron"),
            "site": ("Roof", "Cellar", "Yard", "Attic"),
            "status": ("Ok", "Warm", "Fault"),
            "maker": ("Volt", "Ampere"),
        },
    ),
)


def draw_tables(domain: Domain, rng: random.Random) -> Tables:
    def or_null(value: str | int) -> str | int | None:
        return None if rng.random() < 0.1 else value

    rows = [
        {"id": index + 1}
        | {name: or_null(rng.choice(domain.words[name])) for name in domain.texts}
        | {name: or_null(rng.choice(NUMBERS)) for name in domain.numbers}
        | {domain.date: or_null(f"{rng.randint(2022, 2024)}-{rng.randint(1, 6):02}-{rng.randint(1, 28):02}")}
        for index in range(ROWS - 3)
    ]
    rows += rng.sample(rows, 3)
    rng.shuffle(rows)
    keys = [*rng.sample(domain.words[domain.key], 3), "Unused"]  # each table has a key that the other lacks
    lookup = [
        {
            domain.key: key,
            domain.lookup_text: rng.choice(domain.words[domain.lookup_text]),
            domain.lookup_number: rng.choice(NUMBERS),
        }
        for key in keys
    ]
    return {domain.table: rows, domain.lookup: lookup}
