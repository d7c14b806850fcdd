"""An assistant that learns from a scolding. Read `core`, `pupil`, then `night`. docs/teaching.md is its manual."""

from cosmo.explore.assistant.answers import Answer
from cosmo.explore.assistant.core import Assistant
from cosmo.explore.assistant.night import Night

__all__ = ["Answer", "Assistant", "Night"]
