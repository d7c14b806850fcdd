"""The code on the far side of the sandbox.

It runs as the top-level package `jail`, perhaps in another interpreter (Python 3.10 or later), so it imports
nothing from the rest of `cosmo`.
"""

from typing import Any, TypedDict

# Both cross a pipe as JSON, and their fields depend on the kind of task.
Job = dict[str, Any]
Reply = dict[str, Any]


class Config(TypedDict):
    """What a server is started with."""

    libraries: str | None  # the folder that holds the bindings of Landlock and seccomp, or None for no isolation
    preload: list[str]
    engine: str | None
    java: str
    memory: int
