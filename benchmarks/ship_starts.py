"""Replaces the course's two shipped models with this machine's warm starts: `python -m benchmarks.ship_starts`."""

import shutil

from cosmo.explore.ready_made import FOLDER, MAX_LEVEL, STARTS
from cosmo.grading.grader import Grader
from cosmo.run.settings import Evaluation
from cosmo.run.starts import warm_start

if __name__ == "__main__":
    with Grader(allow_list=True) as grader:
        for start in STARTS:
            made = warm_start(Evaluation(benchmark="miniworld", start=start, max_level=MAX_LEVEL), grader)
            shutil.copytree(made, FOLDER / start, dirs_exist_ok=True)
