"""Stored weights that stand in for a warm start, which takes long to make and differs between processors."""

import shutil
from pathlib import Path

RELEASED = Path(__file__).parent / "data" / "released"
WEIGHTS = next(RELEASED.glob("study/runs/*/model"))
SIZES = {"max_level": 1, "task_count": 4, "steps": 2, "eval_every": 1, "repairs": 2, "max_new_tokens": 40}


def use_fixed_start(cache):
    shutil.copytree(WEIGHTS, Path(cache, "starts", "undertrained-d4d3cfc85aaa"), dirs_exist_ok=True)
