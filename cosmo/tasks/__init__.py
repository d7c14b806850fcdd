"""The benchmarks. Each is one class, which owns its data, its prompts, its splits and its starting policies."""

from cosmo.tasks import functions  # noqa: F401  (defining a benchmark lists it)
from cosmo.tasks.miniworld import world  # noqa: F401
from cosmo.tasks.own import load_tasks
from cosmo.tasks.table_task import TableTask

__all__ = ["TableTask", "load_tasks"]
