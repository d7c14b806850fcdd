"""Names and single measurements, as a newcomer would read them."""

import math
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path

from cosmo.tasks.benchmark import place

_WORDS = tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))
ARMS, METRICS, MODELS, SETTINGS, VERDICTS = (
    _WORDS[key] for key in ("arms", "metrics", "models", "settings", "verdicts")
)


def setting(experiment: str, start: str = "", variant: str = "", setting: str = "") -> str:
    """The name of a group of runs."""
    variant = re.sub(r"\blearner=(\w+)", r"(\1 learner)", variant)
    known = SETTINGS.get(f"{experiment}/{setting}")
    return f"{known['name']} {variant}".strip() if known else place(experiment, start, variant, setting)


def listed(names: Iterable[object]) -> str:
    """Such as 'a, b and c'."""
    *first, last = map(str, names)
    return f"{', '.join(first)} and {last}" if first else last


def plural(count: int, thing: str) -> str:
    return f"{count:,} {thing}" if count == 1 else f"{count:,} {thing}s"


def percent(share: float, beside: float = math.nan) -> str:
    """In whole points, or with as many decimals as it takes to tell it from zero and from the figure `beside` it."""
    for digits in range(3):
        text = f"{share:.{digits}%}"
        if not any(share != other and abs(float(text[:-1])) == round(100 * other, digits) for other in (0, beside)):
            break
    return text


def change(improvement: float, better: str = "fewer", worse: str = "more", beside: float = math.nan) -> str:
    """Such as '3% fewer'."""
    if not math.isfinite(improvement):
        return "no measurable change"
    if abs(improvement) < 1e-4:
        return "no change"
    return f"{percent(improvement, beside)} {better}" if improvement > 0 else f"{percent(-improvement)} {worse}"


def counted(improvement: float, things: str, beside: float = math.nan) -> str:
    """Such as '3% fewer failures'."""
    said = change(improvement, beside=beside)
    return f"{said} in {things}" if said.startswith("no") else f"{said} {things}"


def span(low: float, high: float, better: str = "fewer", worse: str = "more", beside: float = math.nan) -> str:
    """A range of improvements, such as '1% to 13% fewer', '5% to 8% more' or '3% more to 15% fewer'."""
    if not (math.isfinite(low) and math.isfinite(high)):
        return "unbounded"
    first, last = (change(end, better, worse, beside) for end in ((high, low) if high < 0 else (low, high)))
    if first == last:
        return first
    same_way = first.endswith(last.partition(" ")[2])
    return f"{first.partition(' ')[0] if same_way else first} to {last}"
