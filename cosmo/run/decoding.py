"""Whether programs are greedy or sampled, in words. The two differ so much that no score should go without it."""

from collections.abc import Mapping
from typing import Any

UNKNOWN = "not known to be greedy or sampled"
MIXED = "decoded in several ways"


def decoding_of(fields: Mapping[str, Any]) -> str:
    """By a sample's fields `temperature` and `top_p`."""
    try:
        temperature, top_p = float(fields["temperature"]), float(fields.get("top_p") or 1)
    except (KeyError, TypeError, ValueError, OverflowError):  # it is only a label, and no reason to refuse a file
        return UNKNOWN
    if temperature == 0:
        return "greedy"
    return f"sampled at temperature {temperature:g}" + (f" with top-p {top_p:g}" if top_p < 1 else "")


def together(decodings: set[str]) -> str:
    return next(iter(decodings)) if len(decodings) == 1 else MIXED
