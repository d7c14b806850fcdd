"""Damaged files, a full disk, and settings past any sensible limit."""

import math
import os
import resource
import shutil
from contextlib import contextmanager

import pins
import pytest
import toy

from cosmo.arms import Replay
from cosmo.errors import CosmoError
from cosmo.host.platforms import refusal
from cosmo.run.record import Record
from cosmo.run.settings import Run
from cosmo.run.train import train
from cosmo.store.files import write_text
from cosmo.store.records import read_records
from cosmo.tasks.miniworld.world import MiniWorld
from cosmo.tasks.policies import Recipe

SIZES = {"max_level": 1, "task_count": 2, "steps": 3, "repairs": 0, "max_new_tokens": 30, "micro_batch": 16}
RUN = Run(benchmark="miniworld", save_every=1, replay=Replay(night_steps=1), **SIZES)


@pytest.fixture(autouse=True)
def fixed_start(tmp_path, monkeypatch):
    monkeypatch.setenv("COSMO_CACHE_DIR", str(tmp_path / "cache"))
    pins.use_fixed_start(tmp_path / "cache")


def outcome(folder):
    weights = (folder / "model" / "model.safetensors").read_bytes()
    return Record.read(folder).after, [one.fields for one in read_records(folder / "episodes.jsonl.gz")], weights


@pytest.fixture(scope="module")
def runs(tmp_path_factory, grader):
    """The outcome of an unbroken run, and the folder of one that was stopped in its last step."""

    def stop(step):
        if step == 3:
            raise KeyboardInterrupt

    folder = tmp_path_factory.mktemp("runs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COSMO_CACHE_DIR", str(folder / "cache"))
        pins.use_fixed_start(folder / "cache")
        with pytest.raises(KeyboardInterrupt):
            train(RUN, folder / "stopped", grader, stop)
        return outcome(train(RUN, folder / "whole", grader)), folder / "stopped"


def truncate(path):
    os.truncate(path, path.stat().st_size // 3)


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [
        ("runs/*/work/checkpoint-2/optimizer.pt", os.unlink),
        ("runs/*/work/checkpoint-*/rng_state.pth", os.unlink),
        ("runs/*/work/checkpoint-2/model.safetensors", truncate),
        ("runs/*/work/checkpoint-2/cosmo_state_0.pt", truncate),
        ("runs/*/work/checkpoint-2/journal.json", truncate),
        ("runs/*/work/journal-0.jsonl", os.unlink),
        ("runs/*/work/journal-0.jsonl", truncate),
        ("starts/*.json", truncate),
    ],
)
def test_a_damaged_run_says_so_and_ends_as_an_unbroken_one(runs, grader, tmp_path, capsys, pattern, harm):
    out = shutil.copytree(runs[1], tmp_path / "out")
    for path in list(out.glob(pattern)):
        harm(path)
    assert outcome(train(RUN, out, grader)) == runs[0]
    assert path.name in capsys.readouterr().err


def test_a_damaged_record_and_a_damaged_start_are_made_again(grader, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(MiniWorld.recipes, "undertrained", Recipe(2e-3, 2, 2, 2, 2, 0.6))  # the real one takes minutes
    folder = train(RUN, tmp_path, grader)
    before = outcome(folder)
    for path in (folder / "run.json", *tmp_path.glob("cache/starts/*/model.safetensors")):
        truncate(path)
    assert outcome(train(RUN, tmp_path, grader)) == before
    assert capsys.readouterr().err.count("is damaged") == 2


def test_a_script_does_not_resume_from_half_a_checkpoint(tmp_path):
    toy.trained(tmp_path, save_strategy="steps", save_steps=2)
    (tmp_path / "checkpoint-2" / "optimizer.pt").unlink()
    truncate(tmp_path / "checkpoint-4" / "model.safetensors")
    for step, message in ((2, "optimizer.pt is missing"), (4, "model.safetensors is damaged")):
        with pytest.raises(ValueError, match=message):
            toy.trainer(tmp_path).train(resume_from_checkpoint=str(tmp_path / f"checkpoint-{step}"))


@contextmanager
def files_of_at_most(size):
    """As near to a full disk as a test can come without mounting one."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("size", [500_000, 1_500_000])  # too little for the weights, and for the optimiser
def test_a_full_disk_is_one_line_and_the_run_goes_on_later(runs, grader, tmp_path, size):
    out = shutil.copytree(runs[1], tmp_path / "out")
    with pytest.raises(CosmoError, match=r"no room to write .*out.* Free some"), files_of_at_most(size):
        train(RUN, out, grader)
    assert outcome(train(RUN, out, grader)) == runs[0]


def test_a_full_disk_leaves_the_earlier_file(tmp_path):
    write_text(tmp_path / "kept", "earlier")
    with pytest.raises(CosmoError, match="no room"), files_of_at_most(500_000):
        write_text(tmp_path / "kept", "x" * 600_000)
    assert (tmp_path / "kept").read_text() == "earlier"


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (Run, {"steps": 10**9}, "steps must be at most 1000000"),
        (Run, {"steps": 1.5}, "steps must be a valid integer"),
        (Run, {"steps": 10**6, "prompts_per_step": 100}, "prompts_per_step must be at most"),
        (Run, {"learning_rate": math.inf}, "learning_rate must be at most"),
        (Run, {"learning_rate": math.nan}, "learning_rate must be"),
        (Replay, {"replay_factor": math.inf}, "replay_factor must be at most"),
        (Replay, {"buffer_capacity": 10**12}, "buffer_capacity must be at most"),
    ],
)
def test_a_setting_past_its_limit_is_refused(kind, settings, message):
    with pytest.raises(CosmoError, match=message):
        kind(**settings)


def test_where_the_kit_does_not_install():
    assert "3.11 to 3.14" in refusal((3, 15), "Linux", "x86_64") and refusal((3, 10), "Linux", "x86_64")
    assert "Intel Macs" in refusal((3, 12), "Darwin", "x86_64")
    assert refusal((3, 14), "Darwin", "arm64") == refusal((3, 11), "Linux", "x86_64") == ""
