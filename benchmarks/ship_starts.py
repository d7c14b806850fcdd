"""Teaches the starts that the kit ships anew, on this machine: `python -m benchmarks.ship_starts [NAME ...]`.

It changes every later result on them, so it is for when a recipe or the tasks have changed.
"""

import shutil
import sys
from typing import Any

from cosmo.grading.grader import Grader
from cosmo.run.settings import Evaluation
from cosmo.run.starts import READY_MADE, warm_start

LEVELS = {"undertrained": 3, "misled": 3, "skills": 2, "drift": 2}  # those of the course, and of the studies

if __name__ == "__main__":
    with Grader(allow_list=True) as grader:
        starts: list[Any] = sys.argv[1:] or list(LEVELS)  # the settings refuse a wrong name
        for start in starts:
            settings = Evaluation(benchmark="miniworld", start=start, max_level=LEVELS.get(start, 3), own_start=True)
            made = warm_start(settings, grader)
            for old in READY_MADE.glob(f"{start}-*"):
                shutil.rmtree(old)
            shutil.copytree(made, READY_MADE / made.name, ignore=shutil.ignore_patterns("README.md"))
