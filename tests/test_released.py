"""Release 0.1 (commit 9770f91) keeps working. data/released holds what it stored, and what it offered."""

import importlib
import json
import pickle
import re
import shutil
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import pandas as pd
import pins
import pytest

from cosmo import CosmoConfig
from cosmo.arms import ARMS, Arm
from cosmo.explore import EpisodeBrowser
from cosmo.run.record import Record
from cosmo.run.settings import Run
from cosmo.run.train import train
from cosmo.store.ratings import read_ratings
from cosmo.study.experiments import Study
from cosmo.study.profile import load_profile
from cosmo.study.results import read_episodes
from cosmo.tools.cli import main

OFFERED = json.loads((pins.RELEASED / "interface.json").read_text())


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(pins.RELEASED, tmp_path / "released")


def test_a_results_folder_gives_the_same_tables(stored):
    before = {name: pd.read_csv(stored / "study" / f"{name}.csv") for name in ("runs", "claims")}
    main(["figures", "--out", str(stored / "study")])
    for name, old in before.items():
        old = old.drop(columns="detectable", errors="ignore")  # that release understated it
        pd.testing.assert_frame_equal(pd.read_csv(stored / "study" / f"{name}.csv")[old.columns], old)


def test_every_value_of_a_record_is_read(stored):
    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items())
        return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old

    for path in stored.glob("study/runs/*/run.json"):
        old = json.loads(path.read_text())
        assert old.pop("format") == 1 and holds(Record.read(path.parent).model_dump(), old)
    assert len(EpisodeBrowser(stored / "study", stored / "ratings.jsonl").episode_log.episodes) == 32


def test_its_profile_trains_nothing(stored, capsys):
    Study(str(stored / "tiny.toml"), stored / "study").run("miniworld")
    assert "4 runs, 4 of them already finished" in capsys.readouterr().out


def test_its_weights_score_the_same(stored, capsys):
    sizes = ["--benchmark", "miniworld", "--max-level", "1", "--task-count", "6", "--max-new-tokens", "48"]
    main(["evaluate", *sizes, "--weights", str(pins.WEIGHTS), "--out", str(stored / "out.jsonl")])
    assert "(4 of 6 tasks)" in capsys.readouterr().out


def test_a_checkpoint_resumes(stored):
    done = subprocess.run([sys.executable, stored / "trainer" / "train.py", "resume"], capture_output=True, text=True)
    found = re.search(r"step 6 .* abs_sum (.*)", done.stdout)
    assert found and float(found[1]) == pytest.approx(231.5042, abs=0.01), done.stderr


def test_ratings_reach_a_run(stored, grader, monkeypatch):
    monkeypatch.setenv("COSMO_CACHE_DIR", str(stored / "cache"))
    pins.use_fixed_start(stored / "cache")
    run = replace(load_profile(str(stored / "tiny.toml")).plans["miniworld"][1].run, ratings=stored / "ratings.jsonl")
    rated = read_episodes(train(run, stored / "out", grader)).dropna(subset="rating")
    ratings = read_ratings(stored / "ratings.jsonl")
    assert sorted(ratings.values()) == [-1, 1]
    # They rate programs of the released run's own start. This start writes one of the two.
    assert set() < {((e.task_id, e.text), e.rating) for e in rated.itertuples()} <= set(ratings.items())


@pytest.mark.parametrize("command", OFFERED["flags"])
def test_its_commands_and_flags(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert set(OFFERED["flags"][command]) <= set(re.findall(r"--[a-z][\w-]*", capsys.readouterr().out))


def test_its_modules_and_names():
    for module in OFFERED["modules"]:
        importlib.import_module(module)
    for module, names in OFFERED["names"].items():
        assert all(hasattr(importlib.import_module(module), name) for name in names), module
    assert importlib.import_module("cosmo.settings").Run is Run


def test_its_settings_profiles_and_targets():
    assert OFFERED["config"].items() <= {field.name: field.default for field in fields(CosmoConfig)}.items()
    assert all(load_profile(name).name == name for name in OFFERED["profiles"])
    makefile = (Path(__file__).parents[1] / "Makefile").read_text()
    assert set(OFFERED["targets"]) <= set(re.findall(r"(?m)^(\w+):", makefile))


@pytest.mark.parametrize(
    ("arm", "switches"),
    [
        ("success", {"keeps": "successes", "valence": False, "pruning": False}),
        ("shuffled-tags", {"tags": "shuffled"}),
        ("plus-no-ageing", dict.fromkeys(("pairing", "branching", "repairs", "retention"), True)),
    ],
)
def test_an_arm_made_of_its_switches(tmp_path, arm, switches):
    assert pins.toy_run(tmp_path, Arm(**switches), 0, True) == pins.toy_run(tmp_path, arm, 0, True)
    assert pickle.loads(pickle.dumps(ARMS["cosmocore"])) == ARMS["cosmocore"]
