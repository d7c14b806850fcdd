"""Damaged files, a full disk, Ctrl-C, and settings past any sensible limit."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pins
import pytest
import toy

from cosmo.errors import CosmoError
from cosmo.host.platforms import refusal
from cosmo.run.record import Record
from cosmo.run.settings import Run
from cosmo.run.train import train
from cosmo.store.files import write_text
from cosmo.study.profile import load_profile
from cosmo.study.results import read_episodes
from cosmo.tasks.miniworld.world import MiniWorld
from cosmo.tasks.policies import Recipe
from cosmo.tools.cli import main

RUN = Run(benchmark="miniworld", max_level=1, task_count=2, steps=3, save_every=1, repairs=0, max_new_tokens=30)


@pytest.fixture(autouse=True)
def fixed_start(tmp_path, monkeypatch):
    monkeypatch.setenv("COSMO_CACHE_DIR", str(tmp_path / "cache"))
    pins.use_fixed_start(tmp_path / "cache")


def outcome(folder):
    weights = (folder / "model" / "model.safetensors").read_bytes()
    return Record.read(folder).after, read_episodes(folder).to_json(), weights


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


def test_a_damaged_episode_log_costs_only_its_own_figure(tmp_path, capsys):
    out = shutil.copytree(pins.RELEASED / "study", tmp_path / "study")
    for log in out.glob("runs/*/episodes.jsonl.gz"):
        truncate(log)
    main(["figures", "--out", str(out)])
    assert "episodes.jsonl.gz" in capsys.readouterr().err and (out / "report.html").exists()
    assert not (out / "figures" / "tag_plane.png").exists() and (out / "figures" / "outcomes.png").exists()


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


def test_ctrl_c_in_a_study_is_one_line_and_keeps_the_last_report(tmp_path):
    out = tmp_path / "out"
    write_text(out / "report.html", "the last one")
    command = [sys.executable, "-m", "cosmo", "reproduce", "--profile", pins.RELEASED / "tiny.toml", "--out", out]
    # A shell's background job, as CI may be, hands down an ignored Ctrl-C.
    terminal = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **terminal) as process:
        while not list(out.glob("runs/*")):
            assert process.poll() is None
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        lines = [line for line in process.stderr.read().splitlines() if line and " left]" not in line]
    assert process.returncode == 130 and len(lines) == 1 and "resumes" in lines[0], lines
    assert (out / "previous" / "report.html").read_text() == "the last one"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"seeds = {list(range(1_000_000))}", "over the limit of 1,000,000 bytes"),
        (f"seeds = {list(range(200))}\nsweep.steps = {list(range(1, 200))}", "39,800 runs.* limit is 10,000"),
        ("steps = 1000000000", "steps must be at most 1000000"),
        ("steps = 1e9", "steps must be a valid integer"),
        ("steps = 1000000\nprompts_per_step = 100", "prompts_per_step must be at most"),
        ("learning_rate = inf", "learning_rate must be at most"),
        ("learning_rate = nan", "learning_rate must be"),
        ("replay_factor = inf", "replay_factor must be at most"),
        ("buffer_capacity = 1000000000000", "buffer_capacity must be at most"),
        ("per_arm = 3", "per_arm must be a table"),
        ("per_arm.grpo = 3", "per_arm.grpo must be a table"),
        ("sweep = 3", "sweep must be a table"),
        ("steps = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("a." * 5000 + "a = 1", "nested too deeply|no setting 'a'"),
    ],
    ids=range(14),
)
@pytest.mark.parametrize("base", ["", 'base = "quick"'])
def test_a_profile_past_a_limit_is_refused(tmp_path, base, line, message):
    (tmp_path / "p.toml").write_text(f'{base}\n[miniworld]\narms = ["grpo"]\n{line}')
    with pytest.raises(CosmoError, match=f"p.toml: .*({message})"):
        load_profile(str(tmp_path / "p.toml"))


def test_where_the_kit_does_not_install():
    assert "3.11 to 3.14" in refusal((3, 15), "Linux", "x86_64") and refusal((3, 10), "Linux", "x86_64")
    assert "Intel Macs" in refusal((3, 12), "Darwin", "x86_64")
    assert refusal((3, 14), "Darwin", "arm64") == refusal((3, 11), "Linux", "x86_64") == ""
