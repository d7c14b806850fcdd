"""The examples of the README, docs/method.md and docs/own-model.md, a user's own arm, and what renames a run."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pins
import pytest
import toy
from examples import ROOT, block, blocks
from transformers import ByT5Tokenizer

from cosmo import Arm, CosmoConfig
from cosmo.arms import COSMOCORE, Replay, find_arm
from cosmo.errors import CosmoError
from cosmo.run.identity import Identity, library_versions, source_commit
from cosmo.run.settings import Run
from cosmo.run.source import PACKAGE, checksum, kit_files
from cosmo.tools.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, which holds the documented `my_arms.py`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_arms.py").write_text(block("docs/method.md", "python", "longest_first"))
    yield tmp_path
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.fixture
def script(folder, monkeypatch):
    """What a TRL script has before the examples begin. Its config is shrunk to two steps on a CPU."""
    tokenizer = ByT5Tokenizer(extra_ids=0)
    tokenizer.save_pretrained("model")
    toy.model(alphabet=range(len(tokenizer) - 1)).save_pretrained("model")
    monkeypatch.setattr("cosmo.CosmoConfig", partial(CosmoConfig, **toy.OPTIONS | {"max_steps": 2}), raising=False)

    def near_ten(completions, **_):
        return [-abs(10.0 - len(text)) for text in completions]

    return {"model": "model", "reward_funcs": near_ten, "train_dataset": toy.prompts()}


def test_the_readmes_swap_works_with_a_graded_reward(script):
    exec(block("README.md", "python", "CosmoTrainer("), script)
    inspect = script["trainer"].inspect
    assert "Replay acted" in inspect.summary() and set(inspect.dream_queue()["outcome"]) == {"worse"}


def test_the_examples_for_a_trl_script_run(script):
    for example in blocks("docs/own-model.md", "python")[1:]:  # the next test has the first
        exec(example, script)
    assert len(script["browser"].episode_log.episodes) == 16
    said = script["trainer"].inspect.summary()
    assert "1 of 1 answers rated down became less likely; 1 of 1 answers rated up" in said


def test_the_documented_commands_train_and_go_on_from_saved_weights(script, folder, data, monkeypatch):
    def run(command, *small):
        words = command.replace("NAME", "model").replace("--steps 50", "").split()[1:]
        words = [str(next(folder.glob(word))) if "*" in word else word for word in words]
        main([*words, "--steps", "1", "--repairs", "0", "--samples", "1", "--max-new-tokens", "40", *small])

    monkeypatch.setattr("cosmo.CosmoConfig", CosmoConfig)
    monkeypatch.setenv("COSMO_CACHE_DIR", str(folder / "cache"))
    pins.use_fixed_start(folder / "cache")
    shutil.copy(data / "tasks.jsonl", folder)
    run(block("docs/own-model.md", "sh", "--model NAME"))
    (trained,) = folder.glob("results/train/runs/*")
    exec(block("docs/own-model.md", "python", "peft").replace("<name>", trained.name), script)
    assert script["model"].active_peft_config.r == 32
    for command in block("docs/own-model.md", "sh", "--weights").splitlines():
        run(command, "--max-level", "1", "--task-count", "2")
    first, second = (json.loads(next(folder.glob(f"{out}/runs/*/run.json")).read_text()) for out in ("first", "second"))
    assert second["before"]["pass_at_1"] == first["after"]["pass_at_1"] and second["settings"]["weights"]


def test_the_documented_arm_replays_long_failures_and_is_saved(folder):
    arm = find_arm("my_arms:longest_first")
    run = toy.trained(folder, arm=arm, max_steps=2, save_strategy="steps", save_steps=2)
    assert run.night_steps_taken and not any(episode.succeeded for episode in run.buffer.episodes)
    assert list(run.buffer.odds()) == [len(episode.completion_ids) for episode in run.buffer.episodes]
    assert json.loads(run.args.to_json_string())["arm"] == "longest_first" and (folder / "checkpoint-2").is_dir()


def test_a_correction_gets_the_documented_batch(tmp_path):
    def spy(batch, logps, args):
        seen.append(set(batch))
        return example["both_ways"](batch, logps, args)

    seen, example = [], {}
    exec(block("docs/method.md", "python", "both_ways"), example)
    run = toy.trained(tmp_path, arm=Arm(correction=spy), extra=toy.lora(), beta=0.1, max_steps=1)
    table = (ROOT / "docs/method.md").read_text().partition("| Key | Shape |")[2].partition("\n\n")[0]
    documented = {key for row in table.splitlines()[2:] for key in re.findall(r"`(\w+)`", row.split("|")[1])}
    assert run.night_steps_taken == 3 and seen[0] == documented


def test_a_runs_name_changes_with_its_settings_and_its_code_and_nothing_else(folder, grader, monkeypatch):
    def name(**changes):
        return Identity.of(replace(run, **changes), grader).name

    def name_after(path, addition):
        path.write_text(path.read_text() + addition)
        monkeypatch.setattr("cosmo.run.identity.KIT", kit_files(kit))
        return name()

    kit = shutil.copytree(PACKAGE, folder / "kit", ignore=shutil.ignore_patterns("*.safetensors", "__pycache__"))
    (folder / "limits.py").write_text("def most():\n    return 3\n")
    (folder / "my_arms.py").write_text("from limits import most\n" + (folder / "my_arms.py").read_text())
    run = Run(benchmark="miniworld", task_count=1, arm="my_arms.py:longest_first")
    names = [name(), name(replay=Replay(half_life=2)), name(ratings=pins.RELEASED / "ratings.jsonl")]
    assert name(save_every=3) == name(replay=Replay(replay_factor=5)) == names[0] and "-longest_first-" in names[0]
    assert name_after(folder / "my_arms.py", "# a comment\n") == names[0]
    assert name_after(kit / "tools" / "cli.py", "LIMIT = 3\n") == names[0]
    for path in (folder / "my_arms.py", folder / "limits.py", kit / "arms.py"):
        names.append(name_after(path, "LIMIT = 3\n"))
    assert len(set(names)) == len(names)


def test_a_checksum_of_code_ignores_prose_and_is_the_same_on_every_python():
    code = b'class A:\n    async def f(self, *, x=1.5):\n        return f"{x!r:>{x}.1f} {x=}" "\\u00e9", None, b""\n'
    prose = code.replace(b"class A:", b'"""A."""\n\nclass A:  # a\n    "B."')
    assert checksum((code,)) == checksum((prose,)) != checksum((code.replace(b"1.5", b"1.6"),))
    assert checksum((code,))[:12] == "3ee520ff0327"  # from Python 3.11, 3.12 and 3.13


def test_a_runs_commit_is_dirty_only_when_the_package_has_changed(tmp_path):
    package = tmp_path / "cosmo"
    package.mkdir()
    assert source_commit(package) is None
    for path in (package / "train.py", tmp_path / "README.md"):
        path.write_text("first")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "-m", "first"]):
        subprocess.run([*git, *command], cwd=tmp_path, check=True, capture_output=True)
    commit = source_commit(package)
    (tmp_path / "README.md").write_text("a new claims table")
    assert len(commit) == 12 and source_commit(package) == commit
    (package / "train.py").write_text("second")
    assert source_commit(package) == f"{commit}-dirty"


def test_a_run_names_the_copy_of_a_library_that_python_imports(tmp_path, monkeypatch):
    (tmp_path / "trl-0.1.dist-info").mkdir()
    (tmp_path / "trl-0.1.dist-info" / "METADATA").write_text("Name: trl\nVersion: 0.1\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert library_versions()["trl"] == "0.1"


def test_a_changed_copy_does_not_pass_for_the_papers_method():
    assert find_arm(replace(COSMOCORE, replay_factor=3)).name == "own"


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ("absent:arm", "No module named 'absent'"),
        ("math:tau", "must be an Arm or a function"),
        ("cosmocore-plus", "gone: use lucid"),
        ("plus-no-ageing", "gone: use lucid"),
        ({"name": "a/b"}, "folder"),
        ({"keeps": True}, "keeps must be a function, not True"),
        ({"keeps": "typo"}, "keeps must be a function"),
        ({"priority": None}, "priority must be a function"),
        ({"priority_share": 2}, "priority_share must be at most 1"),
        ({"name": len}, "first argument is its name"),
    ],
)
def test_a_bad_arm_is_named(arm, message):
    with pytest.raises(CosmoError, match=message):
        find_arm(Arm(**arm) if isinstance(arm, dict) else arm)


def test_a_bad_priority_is_named(tmp_path):
    with pytest.raises(ValueError, match="gave the priority -1"):
        toy.trained(tmp_path, arm=lambda episode, rules: -1)
