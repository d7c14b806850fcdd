"""`cosmo.experiment`, from the examples in docs/reproduce.md, and one claim alone."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pins
import pytest
from examples import block

import cosmo
from cosmo.errors import CosmoError
from cosmo.run.settings import Run
from cosmo.study.one_claim import narrowed
from cosmo.study.profile import load_profile
from cosmo.study.results import Results, read_episodes
from cosmo.study.runner import Study
from cosmo.tools.cli import main

FIVE_LINES, OWN_TASKS = (block("docs/reproduce.md", "python", words) for words in ("shortest_first", "my-model"))
SMALL = {"max_level": 1, "task_count": 4, "pool": 2, "steps": 1, "repairs": 0, "max_new_tokens": 32}
SMALL |= {"prompts_per_step": 2, "micro_batch": 8, "night_steps": 1, "weights": str(pins.WEIGHTS)}
SCRIPT = FIVE_LINES.replace('"undertrained"', f'"undertrained", workers=1, **{SMALL}').replace("range(3)", "[20, 21]")
# The order of a set differs between processes, and must not reach a run's name.
SCRIPT = SCRIPT.replace("return 1 /", "return str(1) in {'1', '2', '3', '4', '5'} and 1 /")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The example, as a script with no guard."""
    folder = tmp_path_factory.mktemp("experiment")
    (folder / "try.py").write_text(SCRIPT)
    env = os.environ | {"PYTHONHASHSEED": "1"}
    done = subprocess.run([sys.executable, "try.py"], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder, done


@pytest.fixture
def planned(monkeypatch, tmp_path):
    """The runs that a call would make."""

    def stop(study):
        raise StopIteration([one.run for plans in study.profile.plans.values() for one in plans])

    def runs(call):
        with pytest.raises(StopIteration) as stopped:
            call()
        return stopped.value.value

    monkeypatch.setattr(Study, "check", stop)
    monkeypatch.chdir(tmp_path)
    return runs


def test_a_script_gets_the_table_the_intervals_and_the_curves(finished):
    folder, done = finished
    assert "6 of 6 runs done" in done.stderr and done.stdout.count("6 runs, 0 of them already finished") == 1
    for words in ("before training", "(greedy)", "(sampled)", "Improvement on uniform", "by wake step"):
        assert words in done.stdout
    assert re.search("inconclusive|same scores", done.stdout)  # two seeds can show no more
    assert (folder / re.search(r"\S+\.png", done.stdout)[0]).read_bytes().startswith(b"\x89PNG")
    (own,) = folder.glob("results/experiment/runs/*-shortest_first-seed20-*")
    assert read_episodes(own)["replays"].sum() == 8


def test_another_process_resumes_and_the_numbers_are_the_runs(finished, monkeypatch, capsys):
    monkeypatch.chdir(finished[0])
    cell = {"__name__": "__main__"}
    exec(compile(SCRIPT, "try.py", "exec"), cell)
    assert "6 of them already finished" in capsys.readouterr().out
    result = cell["result"]
    means = result.runs.groupby("arm")["hallucination_rate"].mean()
    row = result.against("cosmocore").query("arm == 'uniform' and measure == 'hallucination_rate'").iloc[0]
    assert (row["estimate"], row["n"]) == (pytest.approx(1 - means["uniform"] / means["cosmocore"]), 2)
    assert result.table.set_index("arm")["failing, new (sampled)"]["uniform"] == f"{means['uniform']:.3f}"
    assert [len(axes.lines) for axes in result.curves().axes] == [3, 3]
    result.out = Path("<b>")
    page = result._repr_html_()
    assert page.count("<table") == 2 and "data:image/png" in page and "<b>" not in page


def test_editing_what_an_arm_uses_makes_new_runs(planned):
    def fingerprint(limit):
        cell = {"__name__": "__main__"}
        exec(f"LIMIT = {limit}\ndef short(episode, rules): return len(episode.completion_ids) < LIMIT", cell)
        return planned(lambda: cosmo.experiment([cell["short"]], [0]))[0].arm.fingerprint

    assert fingerprint(3) == fingerprint(3) != fingerprint(4)


def test_a_setting_is_the_quick_profiles_own(planned):
    quick = [one.run for plans in load_profile("quick").plans.values() for one in plans]
    for setting in (quick[0].start, "humaneval", "bigcodebench"):
        (run,) = planned(lambda setting=setting: cosmo.experiment(["cosmocore"], [0], setting))
        assert run in quick and setting in (run.start, run.benchmark)
    (changed,) = planned(lambda: cosmo.experiment(["cosmocore"], [0], setting, steps=3, replay_factor=2))
    assert changed == replace(run, steps=3, replay=replace(run.replay, replay_factor=2))


def test_a_start_that_the_profile_lacks_takes_the_sizes_of_its_own_kind(planned):
    (usual,) = planned(lambda: cosmo.experiment(["uniform"], [0], profile="smoke"))
    (drift,) = planned(lambda: cosmo.experiment(["uniform"], [0], "drift", profile="smoke"))
    assert drift == replace(usual, start="drift")
    (large,) = planned(lambda: cosmo.experiment(["uniform"], [0], model="my-model", profile="smoke"))
    assert large == Run(benchmark="miniworld", model="my-model", arm="uniform")


def test_own_tasks_and_model(planned, data):
    shutil.copy(data / "tasks.jsonl", ".")
    runs = planned(lambda: exec(OWN_TASKS, {"cosmo": cosmo}))
    assert len(runs) == 12 and {run.fold for run in runs} == {0, 1}
    assert {(run.tasks, run.model, run.steps, run.finish) for run in runs} == {
        (Path.cwd() / "tasks.jsonl", "my-model", 50, 0)
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"arms": "uniform"}, "must be a list"),
        ({"arms": [lambda episode, rules: 1, lambda episode, rules: 2]}, "Two arms are called 'lambda'"),
        ({"arms": [lambda episode, rules, lock=threading.Lock(): 1]}, "cannot be sent"),  # noqa: B008
        ({"seeds": 3}, r"such as range\(3\)"),
        ({"setting": "skils"}, "choose one of .*humaneval"),
        ({"stepps": 3}, "did you mean 'steps'"),
        ({"benchmark": "mbpp"}, "unknown benchmark"),
        ({"setting": "ablations", "starts": "drift"}, "starts must be a list"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(CosmoError, match=message):
        cosmo.experiment(**{"arms": ["uniform"]} | arguments)


def test_one_claim_alone(finished, tmp_path, monkeypatch, capsys):
    """The experiment has made the same runs, which spares this test their training."""
    table = "\n".join(f"{name} = {value!r}" for name, value in SMALL.items())
    arms = 'arms = ["grpo", "uniform", "cosmocore"]\nstarts = ["undertrained"]'
    (tmp_path / "mine.toml").write_text(f'base = "quick"\n[miniworld]\n{arms}\n{table}')
    out = tmp_path / "results" / "mine-hallucination-undertrained"
    shutil.copytree(finished[0] / "results" / "experiment" / "runs", out / "runs")
    monkeypatch.chdir(tmp_path)
    command = block("docs/reproduce.md", "sh", "--claim").replace(" 22", "")
    main(shlex.split(command.replace("controlled", "mine.toml").replace("skills", "undertrained"))[1:])
    printed, judged = capsys.readouterr().out, pd.read_csv(out / "claims.csv")
    assert "4 runs, 4 of them already finished" in printed and "fresh test" not in printed
    assert judged[["claim", "baseline", "tasks", "n"]].to_numpy().tolist() == [
        ["hallucination", "uniform", "new", 2],
        ["hallucination", "uniform", "practised", 2],
    ]
    assert judged["verdict"][0] in printed and "self_correction" not in printed


def test_a_claim_takes_its_arms_with_their_own_settings():
    def runs(profile, *choice):
        chosen = narrowed(load_profile(profile), *choice, "cosmocore")
        return [one.run for plans in chosen.plans.values() for one in plans]

    misled = [one.run for one in load_profile("standard").plans["miniworld"] if one.run.start == "misled"]
    wanted = [replace(run, seed=20) for run in misled if run.seed == 0 and run.arm in ("uniform", "cosmocore")]
    assert runs("standard", "hallucination", "misled", [20]) == wanted
    assert [run.arm for run in runs("quick", "self_correction", "humaneval", [7])] == ["uniform", "cosmocore", "oracle"]
    assert [run.arm for run in runs("quick", "valence_exploration", None, [7])] == ["cosmocore", "no-valence"]
    both_learners = runs("controlled", "hallucination", "drift", [7])
    assert [run.learner for run in both_learners] == ["value"] * 3
    with pytest.raises(CosmoError, match="does not test pruning_efficiency in 'misled': choose one of miniworld"):
        runs("standard", "pruning_efficiency", "misled", [])


def test_a_few_runs_never_take_the_place_of_a_whole_study(finished, tmp_path):
    out = shutil.copytree(pins.RELEASED / "study", tmp_path / "study")
    shutil.copytree(finished[0] / "results" / "experiment" / "runs", out / "runs", dirs_exist_ok=True)
    whole = set(Results(out).records)
    assert len(cosmo.experiment(["uniform"], [20], "undertrained", out=out, **SMALL).runs) == 1
    assert set(Results(out).records) == whole
    with pytest.raises(SystemExit, match="holds the study 'tiny'"):
        main(["reproduce", "--claim", "hallucination", "--out", str(out)])


@pytest.mark.parametrize("profile", ["smoke", "quick", "controlled"])
@pytest.mark.parametrize("setting", ["miniworld", "ablations", "humaneval", "bigcodebench"])
def test_a_notebooks_parameters_reach_every_run(planned, profile, setting):
    def runs(arms=None, seeds=None, **changes):
        return planned(lambda: cosmo.experiment(arms, seeds, setting, profile=profile, out=None, **changes))

    usual = [one.run for one in load_profile(profile).plans[setting]]
    assert runs() == usual
    changes = {"steps": 3, "learning_rate": 0.5, "task_count": 7}
    assert runs(**changes) == [replace(run, **changes) for run in usual]
    changed = runs(["no-valence"], [7, 8], model="my-model")
    arms = ["cosmocore", "no-valence"] if setting == "ablations" else ["no-valence"]
    assert [(run.seed, run.arm, run.model) for run in changed] == [(s, arm, "my-model") for s in (7, 8) for arm in arms]
