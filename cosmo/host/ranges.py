"""Settings declare their ranges in their types, and pydantic checks them."""

from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from annotated_types import Ge, Le

from cosmo.errors import BadSettings

Share = Annotated[float, Ge(0), Le(1)]
Weight = Annotated[float, Ge(0)]
Count = Annotated[int, Ge(0)]
Positive = Annotated[int, Ge(1)]


def check_ranges(settings: object, kind: type) -> None:
    """Check the fields that `kind` declares with a range or a list of choices."""
    from pydantic import ValidationError

    for name, checker in _checkers(kind).items():
        value = getattr(settings, name)
        try:
            checker.validate_python(value)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].replace("Input should", "must")
            raise BadSettings(f"{name} {problem}, not {value!r}") from None


@cache
def _checkers(kind: type) -> dict[str, Any]:
    from pydantic import TypeAdapter

    checkers = {}
    for name, hint in get_type_hints(kind, include_extras=True).items():
        if any(get_origin(part) in (Annotated, Literal) for part in (hint, *get_args(hint))):
            checkers[name] = TypeAdapter(hint)
    return checkers
