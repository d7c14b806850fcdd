"""How much of this machine the kit may use."""

import ctypes
import os
import re
import sys
from pathlib import Path

import psutil

from cosmo.errors import require

PROMPT_CACHE_GB = 1.5


def cores() -> int:
    """The cores for this process. A study gives each of its workers a share through COSMO_CORES."""
    share = os.environ.get("COSMO_CORES")
    if share:
        return max(1, int(share))
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _cgroup("cpu.max")
    return max(1, min(count, quota[0] // quota[1])) if quota else count


def memory_gb() -> float:
    return min([psutil.virtual_memory().available, *_cgroup("memory.max")]) / 2**30


def prompt_cache_gb() -> float:
    """How much a process may keep of prompts' keys and values. It changes the speed, and never a result."""
    given = os.environ.get("COSMO_PROMPT_CACHE_GB", "").strip() or str(PROMPT_CACHE_GB)
    require(re.fullmatch(r"\d*\.?\d+", given), f"COSMO_PROMPT_CACHE_GB must be a number such as 2.5, not {given!r}")
    return float(given)


def give_back_memory() -> None:
    """glibc keeps freed memory that lies between blocks in use. With tensors of ever new sizes, that is a gigabyte."""
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc and hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)


def _cgroup(name: str) -> list[int]:
    """A container's limit, or nothing where there is none."""
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):
        return []
