"""Seeded tiny runs of every arm. data/pins.json holds what commit 9770f91 gave, and test_pins.py holds the code to it.

`python tests/pins.py FILE` records them again, with whichever `cosmo` is on the path.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import torch
import toy
from cosmo.records import read_records
from cosmo.settings import Run
from cosmo.train import train

from cosmo.arms import ARMS
from cosmo.grading.grader import Grader

RELEASED = Path(__file__).parent / "data" / "released"
WEIGHTS = next(RELEASED.glob("study/runs/*/model"))
#: Plain SGD, since Adam would magnify the rounding that differs between processors.
TOY = {"optim": "sgd", "learning_rate": 0.1, "max_steps": 3, "half_life": 1, "prune_entropy": 9}
#: Those of release 0.1.
PINNED_ARMS = [arm for arm in ARMS if arm not in ("oracle", "five-times") and not arm.startswith("lucid")]
MEASURES = ("hallucination_rate", "failed_repairs", "failed_resamples")
SIZES = {"max_level": 1, "task_count": 4, "steps": 2, "eval_every": 1, "repairs": 2, "max_new_tokens": 40}


def toy_run(folder, arm, seed, fast):
    """Every program that the trainer wrote and replayed, and where its weights went."""
    options = TOY | {"arm": arm, "seed": seed, "fast_paths": fast, "per_device_train_batch_size": 8}
    run = toy.trainer(folder, reward=toy.has_a_with_repairs, **options)
    before = toy.weights(run)
    run.train()
    directions = torch.randn(3, len(before), generator=torch.Generator().manual_seed(0))
    return {
        "programs": " ".join("".join(map(str, e.completion_ids)) for e in run.new_episodes),
        "replays": " ".join(f"{e.number}:{e.replays}" for e in run.buffer.episodes),
        "counts": {name: count for name, count in sorted(run.buffer.counts.items()) if count},
        "moved": [round(x, 5) for x in (directions @ (toy.weights(run) - before)).tolist()],
    }


def use_fixed_start(cache):
    """A warm start differs between processors, so the released weights stand in for it."""
    shutil.copytree(WEIGHTS, Path(cache, "starts", "undertrained-d4d3cfc85aaa"), dirs_exist_ok=True)


def whole_run(folder, arm, grader):
    """A run on Mini-World, from its name to its scores."""
    run = train(Run(benchmark="miniworld", arm=arm, micro_batch=16, learning_rate=2e-5, **SIZES), Path(folder), grader)
    record = json.loads((run / "run.json").read_text())
    episodes = [r.fields for r in read_records(run / "episodes.jsonl.gz")]
    return {
        "name": run.name,
        "counts": record["counts"],
        "rates": [point["hallucination_rate"] for point in record["curve"]],
        "by_task": {name: record["by_task"][name] for name in MEASURES},
        "episodes": " ".join(f"{e['task_id'].split('/')[-1]}{e['fate'][0]}{e['replays']}" for e in episodes),
    }


def toy_cases():
    for arm in PINNED_ARMS:
        yield from ((arm, 0, True), (arm, 1, True), (arm, 2, False))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as out:
        os.environ["COSMO_CACHE_DIR"] = out
        use_fixed_start(out)
        pins = {"toy": {" ".join(map(str, case)): toy_run(out, *case) for case in toy_cases()}}
        with Grader() as shared:
            pins["whole"] = {arm: whole_run(out, arm, shared) for arm in ("untrained", *PINNED_ARMS)}
    Path(sys.argv[1]).write_text(json.dumps(pins, indent=1) + "\n")
