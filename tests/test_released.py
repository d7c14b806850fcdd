"""What earlier releases stored opens whole. data/released is from commit 9770f91, and its 05303a0 from that one.

05303a0/plus holds the kit's part of a checkpoint that trainer/train.py made with the arm `cosmocore-plus`.
"""

import gzip
import json
import runpy
import shutil
import sys
from dataclasses import replace
from functools import partial

import pins
import pytest
import torch

from cosmo import CosmoConfig, CosmoTrainer
from cosmo.episode import Episode
from cosmo.run.record import Record
from cosmo.run.settings import Run
from cosmo.run.starts import load_policy
from cosmo.run.train import train
from cosmo.store import episode_log
from cosmo.store.ratings import read_ratings
from cosmo.tagger import targets
from cosmo.tasks.benchmark import Benchmark

TINY = Run(benchmark="miniworld", max_level=1, task_count=6, steps=4, repairs=2, prompts_per_step=2, max_new_tokens=48)


def lines(path):
    with gzip.open(path) as file:
        return list(map(json.loads, file))


def holds(new, old):
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


def test_every_value_of_a_record_is_read():
    paths = list(pins.RELEASED.glob("**/run.json"))
    for path in paths:
        old = json.loads(path.read_text())
        del old["format"]
        assert holds(Record.read(path.parent).model_dump(), old)
    assert len(paths) == 8


@pytest.mark.parametrize(
    ("arm", "dreams"), [("cosmocore-plus", True), ("plus-no-ageing", True), ("success-plus", False), ("per", False)]
)
def test_a_record_of_format_1_knows_whether_its_arm_had_a_dream_queue(tmp_path, arm, dreams):
    stored = json.loads((pins.WEIGHTS.parent / "run.json").read_text())
    stored["settings"]["arm"] = arm
    (tmp_path / "run.json").write_text(json.dumps(stored))
    assert Record.read(tmp_path).about.has_dream_queue == dreams


@pytest.mark.parametrize("weights", sorted(pins.RELEASED.glob("**/runs/*/model")), ids=lambda path: path.parent.name)
def test_stored_weights_write_the_programs_that_they_wrote_then(weights, grader):
    then, run = lines(weights.parent / "greedy.jsonl.gz"), replace(TINY, weights=weights)
    tasks = [Benchmark(run).get(row["task_id"]) for row in then]
    now = load_policy(run, grader).attempt(tasks, grader, seed=0, temperature=0)
    assert [(one.completion, one.verdict.passed) for one in now] == [(r["completion"], r["passed"]) for r in then]


@pytest.mark.parametrize(("state", "arm"), [("trainer/checkpoint-3", "cosmocore"), ("05303a0/plus", "lucid")])
def test_a_checkpoint_resumes_with_all_that_it_held(tmp_path, monkeypatch, state, arm):
    def first_step(trainer, *arguments):
        at_start.append((trainer.state.global_step, trainer.buffer.state_dict(), trainer.tagger.window))
        return step(trainer, *arguments)

    folder = shutil.copytree(pins.RELEASED / "trainer", tmp_path / "trainer")
    stored = torch.load(shutil.copy(pins.RELEASED / state / "cosmo_state_0.pt", folder / "checkpoint-3"))
    at_start, step = [], CosmoTrainer.training_step
    monkeypatch.setattr(CosmoTrainer, "training_step", first_step)
    monkeypatch.setattr("cosmo.CosmoConfig", partial(CosmoConfig, arm=arm), raising=False)
    monkeypatch.setattr(sys, "argv", ["train.py", "resume"])
    trainer = runpy.run_path(str(folder / "train.py"))["trainer"]
    first, buffer, window = at_start[0]
    assert (first, trainer.state.global_step, trainer.buffer.offered) == (3, 6, 48)
    assert torch.equal(window, stored["tagger"]["window"]) and buffer["counts"] == stored["buffer"]["counts"]
    for now, then in zip(buffer["episodes"], stored["buffer"]["episodes"], strict=True):
        assert all(now[name] == then[name] for name in set(Episode.__slots__) & set(then) - {"partner"})
        assert bool(now["partner"]) == bool(then["partner"])
    assert trainer.night_steps_taken > stored["night_steps_taken"]
    assert all((one.valence, one.arousal) == pytest.approx(targets(one), abs=0.0401) for one in trainer.new_episodes)


def test_an_episode_log_opens():
    folder = pins.RELEASED / "05303a0" / "log"
    stored = [row for line in lines(episode_log.path_of(folder))[1:] for row in line["episodes"]]
    table = episode_log.read_episodes(folder)
    assert len(table) == 48 and table["replays"].sum() > 0
    assert holds(table.to_dict("records"), [row | {"replays": table["replays"][row["number"]]} for row in stored])


def test_ratings_reach_a_run(tmp_path, grader, monkeypatch):
    monkeypatch.setenv("COSMO_CACHE_DIR", str(tmp_path))
    pins.use_fixed_start(tmp_path)
    path = pins.RELEASED / "ratings.jsonl"
    folder = train(replace(TINY, micro_batch=8, ratings=path), tmp_path, grader)
    taught = [json.loads(line) for line in (folder / "rated.jsonl").read_text().splitlines()]
    assert {(row["task_id"], row["rating"]) for row in taught if not row["left_out"]} == {
        (task_id, rating) for (task_id, _), rating in read_ratings(path).items()
    }
    assert len(taught) == 2
