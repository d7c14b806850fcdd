"""A user's own arm, benchmark and study, from the examples in docs/architecture.md."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import toy
from transformers import ByT5Tokenizer

from cosmo import Arm, CosmoConfig
from cosmo.arms import COSMOCORE, find_arm
from cosmo.errors import CosmoError
from cosmo.explore.course import Classroom, LiveCurves
from cosmo.run.identity import Identity
from cosmo.run.settings import Run
from cosmo.study.figures.style import look
from cosmo.study.results import read_episodes

DOC = Path(__file__).parents[1] / "docs" / "architecture.md"
PROFILE = """
[miniworld]
arms = ["uniform", "my_arms:longest_first"]
per_arm.longest_first.learning_rate = 2e-4
max_level = 1
task_count = 4
steps = 2
repairs = 1
max_new_tokens = 40

["my_tasks:Multiples"]
arms = ["uniform"]
model = "{model}"
steps = 1
repairs = 1
max_new_tokens = 4
"""
QUESTIONS = """
also_judged = ["longest_first"]
[questions.length]
pairs = [["longest_first", "uniform"]]
asks = "Does length matter?"
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    examples = re.findall(r"`(\w+)\.py`:\n\n```python\n(.*?)```", DOC.read_text(), re.DOTALL)
    assert [name for name, _ in examples] == ["my_arms", "my_tasks"]
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, code in examples:
        (tmp_path / f"{name}.py").write_text(code)
    yield tmp_path
    for name, _ in examples:
        sys.modules.pop(name, None)


def test_a_study_of_ones_own_arm_on_ones_own_benchmark(cosmo, folder):
    tokenizer = ByT5Tokenizer(extra_ids=0)
    tokenizer.save_pretrained(folder / "model")
    toy.model(alphabet=range(len(tokenizer) - 1)).save_pretrained(folder / "model")
    (folder / "profile.toml").write_text(PROFILE.format(model=folder / "model"))
    (folder / "questions.toml").write_text(QUESTIONS)
    done = cosmo("reproduce", "--profile", folder, "--out", folder / "out")
    assert done.returncode == 0, done.stderr
    for name in ("my_arms.py", "my_tasks.py", "questions.toml"):  # results can be read without them
        (folder / name).unlink()
    cosmo("figures", "--out", folder / "out", check=True)

    runs, compared, claims = (pd.read_csv(folder / "out" / f"{name}.csv") for name in ("runs", "comparisons", "claims"))
    assert runs[["experiment", "arm"]].to_numpy().tolist() == [
        ["miniworld", "uniform"],
        ["miniworld", "longest_first"],
        ["Multiples", "uniform"],
    ]
    assert set(compared.query("arm == 'longest_first' and baseline == 'uniform'")["question"]) == {"length", "own arm"}
    assert "Does length matter?" in (folder / "out" / "report.html").read_text()
    # It has no Dream Queue, so an empty one is no reason not to judge it.
    assert not claims.query("arm == 'longest_first'")["reason"].fillna("").str.contains("Dream Queue").any()
    assert len(claims.query("arm == 'longest_first'")) == 2
    episodes = read_episodes(folder / "out" / "runs" / runs["run"][1])
    assert set(episodes.query("replays > 0")["fate"]) == {"kept"} and "passed" in set(episodes["outcome"])
    assert not episodes.query("outcome == 'passed'")["replays"].any()


def test_an_arm_of_lambdas_trains_and_is_saved(tmp_path):
    arm = Arm("short", priority=lambda episode, rules: float(len(episode.completion_ids) < 4))
    run = toy.trained(tmp_path, arm=arm, priority_share=1.0, save_strategy="steps", save_steps=4)
    assert {len(episode.completion_ids) < 4 for episode in run.buffer.episodes if episode.replays} == {True}
    assert json.loads(run.args.to_json_string())["arm"] == "short" and (tmp_path / "checkpoint-4").is_dir()


def test_a_function_is_an_arm_in_a_lesson():
    def by_entropy(episode, rules):
        return episode.entropy

    room, curves = Classroom(max_level=1, task_count=2), LiveCurves(1)
    with room.grader:
        room.train(by_entropy, 1, curves)
    assert list(curves.rates) == [("by_entropy", 0)]
    assert len({look(arm)["color"] for arm in ("by_entropy", "another", "uniform", "cosmocore")}) == 4


def test_editing_an_arm_makes_a_new_run(folder, grader):
    run = Run(benchmark="miniworld", task_count=1, arm=f"{folder}/my_arms.py:longest_first")
    before = Identity.of(run, grader).name
    assert before == Identity.of(run, grader).name and "-longest_first-" in before
    with (folder / "my_arms.py").open("a") as file:
        file.write("LIMIT = 3\n")
    assert Identity.of(run, grader).name != before


def test_a_changed_copy_does_not_pass_for_the_papers_method():
    assert find_arm(replace(COSMOCORE, replay_factor=3)).name == "own"


@pytest.mark.parametrize(
    ("arm", "message"),
    [("absent:arm", "No module named 'absent'"), ("math:tau", "must be an Arm or a function"), (Arm("a/b"), "folder")],
)
def test_a_bad_arm_is_named(arm, message):
    with pytest.raises(CosmoError, match=message):
        CosmoConfig(arm=arm, use_cpu=True, bf16=False)


def test_a_bad_priority_is_named(tmp_path):
    with pytest.raises(ValueError, match="gave the priority -1"):
        toy.trained(tmp_path, arm=lambda episode, rules: -1)
