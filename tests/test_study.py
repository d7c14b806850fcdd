"""Whole studies, through the real notebooks."""

import itertools
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import nbformat
import pandas as pd
import psutil
import pytest

from cosmo.compat.runs import read_run
from cosmo.errors import CosmoError
from cosmo.run.identity import Identity
from cosmo.store.files import exclusive, read_json, write_json
from cosmo.store.records import read_records
from cosmo.study import claims, notebooks, tables
from cosmo.study.cluster import resources
from cosmo.study.comparisons import compare_arms
from cosmo.study.experiments import Study
from cosmo.study.findings import findings
from cosmo.study.grid import count_workers
from cosmo.study.profile import EXPERIMENTS, Options
from cosmo.study.publish import publish
from cosmo.study.report import write_report
from cosmo.study.results import Results

PROFILE = Path(__file__).parent / "data" / "study.toml"
NO_HUB = {"HF_HUB_OFFLINE": "1", "COSMO_DATA_DIR": ""}


@pytest.fixture(scope="module")
def finished(cosmo, tmp_path_factory):
    out = tmp_path_factory.mktemp("study") / "results" / "with space"
    done = cosmo("reproduce", "--profile", PROFILE, "--out", out, env=NO_HUB)
    assert done.returncode == 0, done.stderr
    return out, done


def contents(run):
    """All that a run holds, less its timings and the machine's details."""
    record = {
        key: value for key, value in read_run(run).items() if key not in ("seconds", "trainer_seconds", "provenance")
    }
    logs = [[r.fields for r in read_records(run / name)] for name in ("episodes.jsonl.gz", "samples.jsonl.gz")]
    steps = [(r.fields["step"], r.fields["loss"]) for r in read_records(run / "metrics.jsonl")]
    return record, logs, steps, (run / "model" / "model.safetensors").read_bytes()


def one_run_profile(folder):
    text = PROFILE.read_text().replace('"untrained", "uniform", ', "").replace("[0, 1]", "[1]")
    (folder / "one.toml").write_text(text.partition("[bigcodebench]")[0])
    return folder / "one.toml"


def test_a_study_leaves_what_the_contract_names(finished):
    out, done = finished
    runs, judged = pd.read_csv(out / "runs.csv"), pd.read_csv(out / "claims.csv")
    budgets = runs.groupby("arm")[["executions", "optimizer_steps"]].max().to_dict("split")
    assert dict(zip(budgets["index"], budgets["data"], strict=True)) == {
        "cosmocore": [192, 24],
        "uniform": [192, 24],
        "untrained": [0, 0],
    }
    assert runs[["hallucination_rate", "pass_at_1", "failed_repairs", "seconds", "isolation"]].notna().all(axis=None)
    means = runs.groupby("arm")["hallucination_rate"].mean()
    assert judged.iloc[0]["estimate"] == pytest.approx(1 - means["cosmocore"] / means["uniform"], abs=1e-5)
    assert set(judged["claim"]) == set(claims.CLAIMS)
    assert {path.stem for path in out.glob("*.ipynb")} == {*EXPERIMENTS, "report"}
    assert (out.parent.parent / "paper_figures" / out.name / "learning_curves.pdf").exists()
    assert "published: verdict" in (out / "report.html").read_text()
    assert "95% interval" in done.stdout and " left]" in done.stderr


def test_the_logs_add_up_and_every_arm_gets_the_same_prompts(finished):
    logs = {}
    for arm in ("uniform", "cosmocore"):
        (run,) = (finished[0] / "runs").glob(f"*-{arm}-seed0-*")
        logs[arm] = episodes = pd.DataFrame(record.fields for record in read_records(run / "episodes.jsonl.gz"))
        assert (len(episodes), episodes["replays"].sum()) == (192, 6 * 3 * 32)
        assert episodes["task_id"].str.startswith("miniworld/train/").all()
        samples = [record.fields["passed"] for record in read_records(run / "samples.jsonl.gz")]
        assert read_run(run)["after"]["hallucination_rate"] == pytest.approx(1 - sum(samples) / 32)
    assert logs["uniform"]["task_id"].equals(logs["cosmocore"]["task_id"])


def test_missing_data_is_not_run_with_its_remedy(finished):
    out, done = finished
    assert set(pd.read_csv(out / "claims.csv").query("experiment == 'bigcodebench'")["verdict"]) == {"not run"}
    assert "set COSMO_DATA_DIR" in done.stdout and "set COSMO_DATA_DIR" in (out / "report.html").read_text()


def test_otherwise_it_is_an_error_before_any_training(cosmo, tmp_path):
    (tmp_path / "strict.toml").write_text(PROFILE.read_text().replace("skip_unavailable = true", ""))
    done = cosmo("reproduce", "--profile", tmp_path / "strict.toml", "--out", tmp_path / "out", env=NO_HUB)
    assert done.returncode == 1 and "BigCodeBench cannot be reached" in done.stderr and not (tmp_path / "out").exists()


def test_finished_runs_are_skipped_and_changed_settings_are_not(finished, grader, capsys):
    study = Study(str(PROFILE), finished[0])
    study.run("miniworld")
    assert "6 runs, 6 of them already finished" in capsys.readouterr().out
    run = study.profile.plans["miniworld"][2].run
    changes = [
        {},
        {"steps": 7},
        {"learning_rate": 1e-3},
        {"task_count": 15},
        {"device": "cuda"},
        {"replay": replace(run.replay, replay_factor=2)},
    ]
    assert len({Identity.of(replace(run, **change), grader).name for change in changes}) == len(changes)


def test_a_folder_takes_one_command_at_a_time(cosmo, finished):
    with exclusive(finished[0]):
        done = cosmo("reproduce", "--profile", PROFILE, "--out", finished[0], env=NO_HUB)
    assert "Another command is writing" in done.stderr and (finished[0] / "claims.csv").exists()


def wait_for(condition, process):
    while not (found := condition()):
        assert process.poll() is None, "it ended before it could be killed"
        time.sleep(0.02)
    return found


def test_a_killed_study_resumes_to_the_same_results(cosmo, finished, tmp_path):
    arguments = ["reproduce", "--profile", str(one_run_profile(tmp_path)), "--out", str(tmp_path / "out")]
    with subprocess.Popen([sys.executable, "-m", "cosmo", *arguments]) as process:
        wait_for(lambda: list(tmp_path.glob("out/runs/*/work/checkpoint-4")), process)
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            member.kill()
    (run,) = (tmp_path / "out" / "runs").iterdir()
    assert not (run / "run.json").exists() and not (tmp_path / "out" / "miniworld.ipynb").exists()
    assert (run / "work" / "checkpoint-2" / "journal.json").exists()
    cosmo(*arguments, check=True)
    assert contents(run) == contents(finished[0] / "runs" / run.name)


def test_ray_retries_a_killed_worker_and_gives_the_same_results(finished, tmp_path):
    pytest.importorskip("ray")
    # Without these, Ray looks up the machine's outward address and reports usage.
    env = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    start = [sys.executable, str(Path(__file__).with_name("ray_head.py"))]
    work = Path(os.environ["COSMO_CACHE_DIR"], "ray")
    code = "import sys; from cosmo.study.experiments import Study; Study(*sys.argv[1:]).run('miniworld')"
    command = [sys.executable, "-c", code, one_run_profile(tmp_path), tmp_path]
    with subprocess.Popen(start, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as head:
        address = next(line for line in head.stdout if line.startswith("127.0.0.1:")).strip()
        with subprocess.Popen(command, env=env | {"COSMO_RAY_ADDRESS": address}) as driver:
            wait_for(lambda: list(work.glob("*/runs/*/work/checkpoint-2")), driver)
            (worker,) = (
                p for p in psutil.Process(head.pid).children(recursive=True) if "ray::_work" in "".join(p.cmdline())
            )
            worker.kill()
    assert driver.returncode == 0
    (run,) = (tmp_path / "runs").iterdir()
    assert contents(run) == contents(finished[0] / "runs" / run.name)


def test_what_a_run_reserves(monkeypatch):
    tiny = Study(str(PROFILE)).profile.plans["miniworld"][0].run
    monkeypatch.setenv("COSMO_CORES", "8")
    assert [count_workers([tiny] * 20, Options(memory_gb=gb)) for gb in (0.5, 3, 100)] == [1, 2, 8]
    monkeypatch.setattr("cosmo.study.cluster.memory_gb", lambda run: 4)
    large, nodes = (
        replace(tiny, start="pretrained"),
        [{"CPU": 1, "memory": 2**30}, {"CPU": 8, "GPU": 2, "memory": 2**35}],
    )
    assert resources(large, nodes) == {"num_cpus": 2, "num_gpus": 1, "memory": 2**32}
    assert resources(large, nodes[:1]) == {"num_cpus": 1, "num_gpus": 0, "memory": 2**30}
    assert resources(tiny, nodes)["num_gpus"] == 0


def edited(finished, tmp_path, edit):
    out = shutil.copytree(finished[0], tmp_path / "copy")
    for path in out.glob("runs/*/run.json"):
        record = read_json(path)
        edit(record, record["settings"]["arm"], record["settings"]["seed"])
        write_json(path, record)
    return Results(out)


@pytest.mark.parametrize(
    ("ours", "theirs", "dreams", "verdict"),
    [
        (0.2, 0.4, 99, "reproduced"),
        (0.36, 0.4, 99, "smaller effect"),
        (0.4, 0.4, 99, "not reproduced"),
        (0.2, 0.4, 5, "not testable"),
        (0.2, 0.6, 99, "not testable"),
    ],
)
def test_verdicts_follow_the_results(finished, tmp_path, ours, theirs, dreams, verdict):
    def edit(record, arm, seed):
        record["curve"][0]["hallucination_rate"], record["counts"]["dream_episodes"] = 0.6, dreams
        record["after"]["hallucination_rate"] = ours + (seed - 0.5) / 500 if arm == "cosmocore" else theirs

    results = edited(finished, tmp_path, edit)
    assert claims.judge(results).iloc[0]["verdict"] == (verdict if verdict == "not testable" else "inconclusive")
    results = Results(results.out)
    for name, record in list(results.records.items()):  # two seeds settle nothing, so make them four
        twin = record.model_copy(deep=True)
        twin.settings.seed += 2
        results.records[f"{name}-twin"], results.variants[f"{name}-twin"] = twin, results.variants[name]
    assert claims.judge(results).iloc[0]["verdict"] == verdict


def test_text_stays_text_in_the_report(finished, tmp_path):
    results = edited(finished, tmp_path, lambda record, *_: record["left_out"].update({"<script>": "<u>"}))
    results.not_run["humaneval"], results.profile = "=1+1 <i>", r"$\broken$"
    write_report(results, tmp_path / "figures")
    page = (results.out / "report.html").read_text()
    assert "&lt;script&gt;" in page and not any(tag in page for tag in ("<script>", "<u>", "<i>"))
    assert "'=1+1 <i>" in set(pd.read_csv(results.out / "claims.csv")["reason"])
    hostile = pd.DataFrame({"a_b": ["<b> | \\input{x} 5% $\n[y](z)"]})
    assert tables.markdown(hostile).splitlines()[2] == r"| \<b\> \| \\input{x} 5% \$ \[y\](z) |"
    assert tables.latex(hostile).splitlines()[2:5:2] == [
        r"{a\_b} \\",
        r"{\ensuremath{<}b\ensuremath{>} | {\textbackslash}input\{x\} 5\% \$ [y](z)} \\",
    ]


@pytest.mark.parametrize(
    ("change", "variants"),
    [
        (lambda arm, seed: {"max_new_tokens": 9} if seed else {}, {"max_new_tokens=9", "max_new_tokens=40"}),
        (lambda arm, seed: {"learning_rate": 1 + seed}, {"learning_rate=1", "learning_rate=2"}),
        (lambda arm, seed: {"learning_rate": len(arm), "save_every": 1 + seed}, {""}),
    ],
)
def test_runs_of_unlike_tables_are_judged_apart(finished, tmp_path, change, variants):
    results = edited(finished, tmp_path, lambda record, arm, seed: record["settings"].update(change(arm, seed)))
    judged = claims.judge(results).query("claim == 'hallucination' and experiment == 'miniworld'")
    assert set(judged["variant"]) == variants and judged["n"].sum() == 2


def test_a_users_own_tasks_are_not_called_humaneval(finished, tmp_path):
    def as_release_one_stored_them(record, arm, seed):
        record.update(format=1, about=None)
        record["settings"].update(benchmark="humaneval", tasks="katas.jsonl")

    judged = claims.judge(edited(finished, tmp_path, as_release_one_stored_them))
    assert set(claims.readable(judged.query("n > 0"))["where"]) == {"Your tasks"}


def test_runs_from_unlike_starts_are_not_paired(finished, tmp_path):
    def edit(record, arm, seed):
        record["provenance"]["start_checksum"] += "other" * ((arm, seed) == ("uniform", 1))

    assert claims.judge(edited(finished, tmp_path, edit)).iloc[0]["n"] == 1


@pytest.mark.parametrize(("rate", "answer"), [(0.2, "Yes"), (0.3, "No")])
def test_the_findings_follow_the_results(finished, rate, answer):
    results = Results(finished[0])
    record = next(record for record in results.records.values() if record["counts"]["executions"])
    results.records = {}
    for arm, seed in itertools.product(("uniform", "uniform-nonzero", "cosmocore", "cosmocore-plus"), range(3)):
        failing = rate + seed / 500 if arm.startswith("cosmocore") and (arm, rate) != ("cosmocore", 0.3) else 0.5
        made = results.records[f"{arm}{seed}"] = record.model_copy(deep=True)
        made.settings.arm, made.settings.seed, results.variants[f"{arm}{seed}"] = arm, seed, ""
        made.after.hallucination_rate, made.by_task["failed_repairs"] = failing, {"task": 5 * failing}
    affect, target = findings(compare_arms(results))
    assert f"without them? {answer}" in affect and f"simpler arms? {answer}." in target


def test_publishing_keeps_whole_seeds_without_weights_and_regrades_one(finished, tmp_path):
    study, to = Study(str(PROFILE), shutil.copytree(finished[0], tmp_path / "copy")), tmp_path / "published"
    publish(study, to, ["miniworld"], [], seeds=[1])
    assert (set(Results(to).runs["seed"]), Results(to).label) == ({1}, "study, unfinished")
    assert {path.name for path in to.glob("runs/*/*")} == {"run.json"}
    if not shutil.which("java"):
        pytest.skip("the rest needs Java")
    shutil.rmtree(next(study.out.glob("runs/*-untrained-seed0-*")))
    publish(study, to, ["miniworld"], [], [])
    assert Results(to).runs.drop(columns="seconds").equals(Results(finished[0]).runs.drop(columns="seconds"))
    assert Results(to).spark()[["samples", "same_pass_or_fail"]].to_numpy().tolist() == [[32, 32]] * 3


def test_a_later_format_is_refused(finished, tmp_path):
    with pytest.raises(CosmoError, match="later release"):
        edited(finished, tmp_path, lambda record, *_: record.update(format=99))


def test_figures_redraws_without_training(cosmo, finished, tmp_path):
    out = shutil.copytree(finished[0], tmp_path / "copy", ignore=shutil.ignore_patterns("*.csv", "model"))
    cosmo("figures", "--out", out, check=True)
    assert (out / "claims.csv").read_text() == (finished[0] / "claims.csv").read_text()
    assert (out / "figures" / "outcomes.png").exists()


@pytest.mark.parametrize("source", ["1 / 0", "import sys; sys.exit(0)", "import os; os._exit(0)"])
def test_a_notebook_that_stops_early_leaves_nothing_that_looks_finished(tmp_path, source):
    notebook = nbformat.read(notebooks.NOTEBOOKS / "report.ipynb", 4)
    notebook.cells[2:] = [nbformat.v4.new_code_cell(source), nbformat.v4.new_code_cell("1")]
    nbformat.write(notebook, tmp_path / "in.ipynb")
    (tmp_path / "out.ipynb").write_text("from an earlier run")
    with pytest.raises(CosmoError, match="did not finish"):
        notebooks.execute(tmp_path / "in.ipynb", tmp_path / "out.ipynb", {})
    assert not (tmp_path / "out.ipynb").exists()


def test_a_misspelt_parameter_is_an_error(tmp_path):
    report = notebooks.NOTEBOOKS / "report.ipynb"
    with pytest.raises(CosmoError, match="Unknown parameter profil"):
        notebooks.execute(report, tmp_path / "out.ipynb", {"profil": "smoke"})
    by_hand = [sys.executable, "-m", "papermill", report, "out.ipynb", "-p", "profil", "smoke"]
    done = subprocess.run(by_hand, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "Unknown parameter profil" in done.stderr
