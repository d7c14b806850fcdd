"""Settings declare their ranges in their types, and pydantic checks them."""

from functools import cache
from typing import TYPE_CHECKING, Annotated, Literal, get_args, get_origin, get_type_hints

from annotated_types import Ge, Le

from cosmo.errors import BadSettings

if TYPE_CHECKING:  # pydantic is slow to import
    from pydantic import TypeAdapter
    from pydantic_core import ErrorDetails

Share = Annotated[float, Ge(0), Le(1)]
MOST = 1_000_000  # of any count or weight. More is a slip of the hand, and would take the machine's memory or years.
Weight = Annotated[float, Ge(0), Le(MOST)]
Count = Annotated[int, Ge(0), Le(MOST)]
Positive = Annotated[int, Ge(1), Le(MOST)]


def check_ranges(settings: object, kind: type) -> None:
    """Check the fields that `kind` declares with a range or a list of choices."""
    from pydantic import ValidationError

    for name, checker in _checkers(kind).items():
        try:
            checker.validate_python(getattr(settings, name))
        except ValidationError as error:
            raise explain(name, error.errors()[0]) from None


def explain(name: str, problem: "ErrorDetails") -> BadSettings:
    """One of pydantic's findings, in plain words."""
    words = problem["msg"].replace("Input should", "must")
    words = words.replace("greater than or equal to", "at least").replace("less than or equal to", "at most")
    return BadSettings(f"{name} {words}, not {problem['input']!r:.60}")


@cache
def _checkers(kind: type) -> "dict[str, TypeAdapter[object]]":
    from pydantic import TypeAdapter

    checkers = {}
    for name, hint in get_type_hints(kind, include_extras=True).items():
        if any(get_origin(part) in (Annotated, Literal) for part in (hint, *get_args(hint))):
            checkers[name] = TypeAdapter(hint)
    return checkers
