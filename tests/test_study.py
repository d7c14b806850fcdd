"""Whole studies, through the real notebooks."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pandas as pd
import pins
import psutil
import pytest
import toy
from examples import ROOT, block
from jupyter_client.connect import LocalPortCache
from transformers import ByT5Tokenizer

from cosmo.errors import CosmoError
from cosmo.run.recipe import Training
from cosmo.run.record import Record
from cosmo.store.files import exclusive, read_json, write_json, write_text
from cosmo.store.records import read_records
from cosmo.study.claims import CLAIMS
from cosmo.study.cluster import resources
from cosmo.study.grid import count_workers, memory_gb
from cosmo.study.notebooks import Job, check_parameters, execute
from cosmo.study.profile import EXPERIMENTS, Options
from cosmo.study.publish import publish
from cosmo.study.results import Results, read_episodes
from cosmo.study.runner import Study
from cosmo.tools.cli import main

PROFILE = (Path(__file__).parent / "data" / "study.toml").read_text()
ONE_RUN = PROFILE.replace('"untrained", "uniform", ', "").replace("[0, 1]", "[1]").partition("[bigcodebench]")[0]
OWN = """
[ablations]
arms = ["no-valence", "my_arms:longest_first"]
seeds = [0]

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
asks = "Does <u>length</u> matter?"
"""
NO_HUB = {"HF_HUB_OFFLINE": "1", "COSMO_DATA_DIR": ""}
RUN_ALONE = [sys.executable, "-c", "import sys; from cosmo.study.runner import Study; Study(*sys.argv[1:]).run()"]


@pytest.fixture(scope="module", autouse=True)
def fixed_start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    pins.use_fixed_start(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COSMO_CACHE_DIR", str(folder))
        yield


@pytest.fixture(scope="module")
def finished(cosmo, tmp_path_factory):
    """A study's folder with an arm and a benchmark of a user's own, as the docs show them."""
    folder = tmp_path_factory.mktemp("mine")
    (folder / "my_arms.py").write_text(block("docs/method.md", "python", "longest_first ="))
    (folder / "my_tasks.py").write_text(block("docs/tasks.md", "python", "class Multiples"))
    tokenizer = ByT5Tokenizer(extra_ids=0)
    tokenizer.save_pretrained(folder / "model")
    toy.model(alphabet=range(len(tokenizer) - 1)).save_pretrained(folder / "model")
    (folder / "profile.toml").write_text(PROFILE + OWN.format(model=folder / "model"))
    (folder / "questions.toml").write_text(QUESTIONS)
    out = folder / "results" / "with space"
    done = cosmo("reproduce", "--profile", folder, "--out", out, env=NO_HUB)
    assert done.returncode == 0, done.stderr
    return out, done


def profile(folder, text):
    write_text(folder / "p.toml", text)
    return str(folder / "p.toml")


def contents(run):
    """All that a run holds, less its timings and the machine's details."""
    record = Record.read(run).model_dump(exclude={"seconds", "trainer_seconds", "provenance"})
    logs = [[r.fields for r in read_records(run / name)] for name in ("episodes.jsonl.gz", "samples.jsonl.gz")]
    return record, logs, (run / "model" / "model.safetensors").read_bytes()


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, "it ended before it could be stopped"
        time.sleep(0.02)


def assert_no_section_is_blank(path):
    shown = {}
    for cell in nbformat.read(path, 4).cells:
        if cell.cell_type == "markdown" and cell.source.startswith("## "):
            heading = cell.source.partition("\n")[0]
        elif cell.cell_type == "code" and "heading" in locals():
            shown[heading] = shown.get(heading, False) or bool(cell.outputs)
    assert shown and all(shown.values()), (path.name, shown)


def test_a_study_leaves_what_the_contract_names(finished):
    out, done = finished
    runs, claims = pd.read_csv(out / "runs.csv"), pd.read_csv(out / "claims.csv")
    tiny = runs.query("experiment == 'miniworld'")
    assert tiny.groupby("arm")["executions"].max().to_dict() == {"untrained": 0} | dict.fromkeys(
        ["uniform", "cosmocore", "no-valence", "longest_first"], 64
    )
    assert runs[["hallucination_rate", "pass_at_1", "seconds", "isolation", "learner"]].notna().all(axis=None)
    assert runs.dropna(subset="model")["experiment"].tolist() == ["Multiples"]
    means = tiny.groupby("arm")["hallucination_rate"].mean()
    assert claims.iloc[0]["estimate"] == pytest.approx(1 - means["cosmocore"] / means["uniform"], abs=1e-5)
    assert set(claims["claim"]) == set(CLAIMS)
    assert {path.stem for path in out.glob("*.ipynb")} == {*EXPERIMENTS, "Multiples", "report"}
    figures = {path.name for path in (out.parents[1] / "paper_figures" / out.name).iterdir()}
    assert {"miniworld_curves.pdf", "Multiples_curves.png", "ablations.png", "claims.tex"} <= figures
    assert "95% interval" in done.stdout and "The published study: We did not" in done.stdout
    assert re.search(r"Mini-World +seeds +2 ", done.stdout)  # among the ways in which it differs from that study
    assert "6 of 6 runs done" in done.stderr and not (out / "previous").exists()


def test_every_run_is_made_in_a_notebook_and_no_section_is_blank(finished):
    assert "6 runs, 0 of them already finished" in (finished[0] / "miniworld.ipynb").read_text()
    for path in finished[0].glob("*.ipynb"):
        assert_no_section_is_blank(path)


def test_the_logs_add_up_and_every_arm_gets_the_same_prompts(finished):
    logs = {}
    for arm in ("uniform", "cosmocore"):
        (run,) = (finished[0] / "runs").glob(f"miniworld-*-{arm}-seed0-*")
        logs[arm] = read_episodes(run)
        assert len(logs[arm]) == 64 and logs[arm]["task_id"].str.startswith("miniworld/train/").all()
        samples = [record.fields["passed"] for record in read_records(run / "samples.jsonl.gz")]
        assert Record.read(run).after.hallucination_rate == pytest.approx(1 - sum(samples) / 16)
    assert logs["uniform"]["task_id"].equals(logs["cosmocore"]["task_id"])


def test_a_users_arm_is_compared_and_judged_and_their_words_stay_text(finished):
    compared, claims = (pd.read_csv(finished[0] / f"{name}.csv") for name in ("comparisons", "claims"))
    assert set(compared.query("arm == 'longest_first' and baseline == 'uniform'")["question"]) == {"length", "own arm"}
    own = claims.query("arm == 'longest_first'")  # it has no Dream Queue, so an empty one is no reason not to judge it
    assert set(own["claim"]) == {"hallucination", "self_correction"}
    assert not own["reason"].fillna("").str.contains("Dream Queue").any()
    assert "Does &lt;u&gt;length&lt;/u&gt; matter?" in (finished[0] / "report.html").read_text()


def test_missing_data_is_not_run_with_its_remedy(finished):
    out, done = finished
    assert set(pd.read_csv(out / "claims.csv").query("experiment == 'bigcodebench'")["verdict"]) == {"not run"}
    assert "COSMO_DATA_DIR" in done.stdout and "COSMO_DATA_DIR" in (out / "report.html").read_text()


def test_otherwise_it_is_an_error_before_any_training(cosmo, tmp_path):
    strict = profile(tmp_path, PROFILE.replace("skip_unavailable = true", ""))
    done = cosmo("reproduce", "--profile", strict, "--out", tmp_path / "out", env=NO_HUB)
    assert done.returncode == 1 and "BigCodeBench cannot be reached" in done.stderr and not (tmp_path / "out").exists()


def test_a_folder_takes_one_command_at_a_time(finished, tmp_path):
    with exclusive(finished[0]), pytest.raises(SystemExit, match="Another command is writing"):
        main(["reproduce", "--profile", profile(tmp_path, ONE_RUN), "--out", str(finished[0])])
    assert (finished[0] / "claims.csv").exists()


def test_the_readmes_papermill_command_makes_exactly_the_runs_that_it_names(tmp_path):
    command = shlex.split(block("README.md", "sh", "papermill").splitlines()[-1])
    (tmp_path / "notebooks").symlink_to(ROOT / "notebooks")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    made = [Record.read(run).settings for run in sorted(tmp_path.glob("results/mine/runs/*"))]
    assert [(one.benchmark, one.arm, one.seed, one.steps) for one in made] == [
        ("humaneval", "cosmocore", seed, 3) for seed in (0, 1)
    ]
    assert_no_section_is_blank(tmp_path / "mine.ipynb")
    assert (tmp_path / "results/mine/figures/humaneval_curves.png").exists()


@pytest.mark.parametrize(
    ("cells", "unknown"),
    [
        (["# Parameters: here\nsteps = 3", "# Parameters\nstep = 5"], "step"),
        (["# Parameters: here\nstepz = 3", "# Parameters\nsteps = 5"], "stepz"),
        (["# Parameters: here\nsteps = 3\nlr = 1"], "lr"),
        (["# Parameters: here\nlr = 1", "other = 2", "# Parameters: here\nsteps = [n for n in (1, 2)]"], ""),
    ],
)
def test_an_unknown_parameter_is_an_error_until_it_is_mended(cells, unknown):
    if unknown:
        with pytest.raises(CosmoError, match=f"Unknown parameter {unknown}: this notebook takes steps"):
            check_parameters(cells, ["steps"])
    else:
        assert check_parameters(cells, ["steps"]) is None


def write_notebook(path, *sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"language_info": {"name": "python"}}), path)
    return path


def test_kernels_start_side_by_side_although_the_port_that_jupyter_picks_is_taken(tmp_path, monkeypatch):
    notebook = write_notebook(tmp_path / "in.ipynb", "import os; os.getpid()")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(LocalPortCache, "find_available_port", lambda *_: taken.getsockname()[1])
        done = execute([Job(notebook, tmp_path / f"{name}.ipynb", {}) for name in "ab"])
    assert len({one.cells[-1].outputs[0].data["text/plain"] for one in done}) == 2


def test_a_notebook_that_stops_early_leaves_nothing_that_looks_finished(tmp_path):
    jobs = [Job(ROOT / "notebooks" / "humaneval.ipynb", tmp_path / "misspelt.ipynb", {"step": 5}, live=False)]
    for name, source in {
        "error": "1 / 0",
        "exit": "import sys; sys.exit(0)",
        "death": "import os; os._exit(0)",
    }.items():
        jobs.append(Job(write_notebook(tmp_path / f"in-{name}.ipynb", source, "1"), tmp_path / f"{name}.ipynb", {}))
    for job in jobs:
        job.output.write_text("from an earlier run")
    with pytest.raises(CosmoError, match=r"Unknown parameter step(.|\n)*did not finish"):
        execute(jobs)
    assert all(job.output.with_suffix(".failed.ipynb").exists() and not job.output.exists() for job in jobs)


def test_ctrl_c_is_one_line_keeps_the_last_report_and_the_study_resumes_to_the_same_results(finished, tmp_path):
    out, one = tmp_path / "out", profile(tmp_path, ONE_RUN)
    write_text(out / "report.html", "the last one")
    command = [sys.executable, "-m", "cosmo", "reproduce", "--profile", one, "--out", out]
    # A shell's background job, as CI may be, hands down an ignored Ctrl-C.
    terminal = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **terminal) as process:
        wait_for(lambda: list(out.glob("runs/*/work/checkpoint-1/journal.json")), process)
        family = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        lines = [line for line in process.stderr.read().splitlines() if line.strip() and " left]" not in line]
    assert process.returncode == 130 and len(lines) == 1 and "resumes" in lines[0], lines
    assert all(left.status() == "zombie" for left in psutil.wait_procs(family, timeout=2)[1])
    (run,) = (out / "runs").iterdir()
    assert (out / "previous" / "report.html").read_text() == "the last one"
    assert not (run / "run.json").exists() and not (out / "miniworld.ipynb").exists()
    Study(one, out).run()
    assert contents(run) == contents(finished[0] / "runs" / run.name)


def test_ray_retries_a_killed_worker_outlives_a_failed_run_and_gives_the_same_results(finished, tmp_path):
    pytest.importorskip("ray")
    (tmp_path / "broken.py").write_text("def priority(episode, rules):\n    return -1\n")
    two = profile(tmp_path, ONE_RUN.replace('["cosmocore"]', '["broken:priority", "cosmocore"]'))
    # Without these, Ray looks up the machine's outward address and reports usage.
    env = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    start = [sys.executable, str(Path(__file__).with_name("ray_head.py"))]
    work = Path(os.environ["COSMO_CACHE_DIR"], "ray")
    with subprocess.Popen(start, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as head:
        env["COSMO_RAY_ADDRESS"] = next(line for line in head.stdout if line.startswith("127.0.0.1:")).strip()
        with (
            (tmp_path / "log").open("w") as log,
            subprocess.Popen([*RUN_ALONE, two, tmp_path], env=env, stderr=log) as driver,
        ):
            wait_for(lambda: list(work.glob("*/runs/*cosmocore*/work/checkpoint-2")), driver)
            for process in psutil.Process(head.pid).children(recursive=True):
                if process.status() != "zombie" and "ray::_work" in "".join(process.cmdline()):
                    process.kill()
    assert driver.returncode == 1 and "1 of 2 runs failed" in (tmp_path / "log").read_text()
    (run,) = (tmp_path / "runs").iterdir()
    assert contents(run) == contents(finished[0] / "runs" / run.name)


def test_what_a_run_reserves(monkeypatch, tmp_path):
    tiny = Study(profile(tmp_path, ONE_RUN)).profile.plans["miniworld"][0].run
    monkeypatch.setenv("COSMO_CORES", "8")
    assert [count_workers([tiny] * 20, Options(memory_gb=gb)) for gb in (0.5, 3, 100)] == [1, 2, 8]
    monkeypatch.setattr("cosmo.study.cluster.memory_gb", lambda run: 4)
    large = replace(tiny, start="pretrained")
    small_gpu, roomy, head = {"CPU": 1, "GPU": 1, "memory": 2**30}, {"CPU": 8, "memory": 2**35}, {"memory": 2**40}
    assert resources(large, [head, small_gpu, roomy]) == {"num_cpus": 1, "num_gpus": 1, "memory": 2**30}
    assert resources(large, [head, roomy]) == {"num_cpus": 2, "num_gpus": 0, "memory": 2**32}
    assert resources(tiny, [head, small_gpu, roomy]) == {"num_cpus": 1, "num_gpus": 0, "memory": 2**32}


@pytest.mark.parametrize(
    ("changes", "measured_gb"),
    [
        ({"benchmark": "humaneval"}, 7.5),
        ({"benchmark": "bigcodebench", "trained_layers": None}, 13.1),
    ],
)
def test_the_guess_at_the_default_models_memory_is_a_little_above_its_peak(monkeypatch, tmp_path, changes, measured_gb):
    with (tmp_path / "model.safetensors").open("wb") as weights:
        weights.truncate(705_000_000)
    monkeypatch.setattr("cosmo.study.grid.model_folder", lambda name: tmp_path)
    assert measured_gb < memory_gb(Training(**changes)) < 1.5 * measured_gb


@pytest.mark.parametrize(("cards_gb", "workers"), [([8], 1), ([24], 2), ([24, 80], 4), ([8, 8], 2), ([80, 80], 10)])
def test_runs_on_gpus_are_as_many_as_the_cards_hold(monkeypatch, tmp_path, cards_gb, workers):
    monkeypatch.setenv("COSMO_CORES", "16")
    monkeypatch.setattr("cosmo.study.grid.memory_gb", lambda run: 10)
    cards = [SimpleNamespace(total_memory=gb * 2**30) for gb in cards_gb]
    monkeypatch.setattr("torch.cuda.device_count", lambda: len(cards))
    monkeypatch.setattr("torch.cuda.get_device_properties", cards.__getitem__)
    tiny = Study(profile(tmp_path, ONE_RUN)).profile.plans["miniworld"][0].run
    on_gpu = replace(tiny, device="cuda")
    assert count_workers([on_gpu] * 20, Options(memory_gb=100)) == workers
    assert count_workers([on_gpu] * 20, Options(memory_gb=100, workers=12)) == 12
    assert count_workers([tiny] * 20, Options(memory_gb=100)) == 10


def test_publishing_keeps_whole_seeds_without_weights_and_regrades_one(finished, tmp_path):
    text = PROFILE.partition("[bigcodebench]")[0]
    study, to = Study(profile(tmp_path, text), shutil.copytree(finished[0], tmp_path / "copy")), tmp_path / "published"
    publish(study, to, ["miniworld"], [], seeds=[1])
    assert (set(Results(to).runs["seed"]), Results(to).label) == ({1}, "p, unfinished")
    assert {path.name for path in to.glob("runs/*/*")} == {"run.json"}
    with pytest.raises(CosmoError, match="runs that other code or settings made"):
        publish(Study(profile(tmp_path, text.replace("steps = 4", "steps = 5")), study.out), to, [], [], [])
    if not shutil.which("java"):
        pytest.skip("the rest needs Java")
    publish(study, to, ["miniworld"], [], [])
    pd.testing.assert_frame_equal(Results(to).runs, Results(finished[0], "miniworld").runs)
    agreement = read_json(to / "spark.json")["runs"].values()
    assert [(one["samples"], one["same_pass_or_fail"]) for one in agreement] == [(16, 16)] * 3


def test_publishing_adds_a_processors_seed_to_one_that_a_gpu_made(finished, tmp_path):
    text, to = PROFILE.partition("[bigcodebench]")[0], tmp_path / "published"
    study = Study(profile(tmp_path, text), shutil.copytree(finished[0], tmp_path / "copy"))
    there = Study(profile(tmp_path, text.replace("[miniworld]", '[miniworld]\ndevice = "cuda"')), study.out)
    for name, here in zip(there.named("miniworld"), study.named("miniworld"), strict=True):
        stored = read_json(finished[0] / "runs" / here / "run.json")
        if stored["settings"]["seed"] == 0:
            stored["settings"]["device"] = "cuda"
            write_json(to / "runs" / name / "run.json", stored)
    publish(study, to, ["miniworld"], [], [])
    results = Results(to)
    assert {(one.settings.seed, one.settings.device) for one in results.records.values()} == {(0, "cuda"), (1, "cpu")}
    assert results.claims["n"].max() == 2
    on_gpu = [name for name, one in there.named("miniworld").items() if one.run.seed == 0]
    assert [name for name, one in results.records.items() if one.settings.seed == 0] == on_gpu
    assert sorted(os.listdir(study.out / "runs")) == sorted(os.listdir(finished[0] / "runs"))  # nothing was trained


@pytest.mark.parametrize("stored", ["study", "05303a0/study"])
def test_what_earlier_releases_stored_is_redrawn_with_the_same_tables(tmp_path, stored):
    out = shutil.copytree(pins.RELEASED / stored, tmp_path / "study", ignore=shutil.ignore_patterns("*.csv"))
    for log in out.glob("runs/*/episodes.jsonl.gz") if stored == "study" else ():
        log.write_bytes(log.read_bytes()[:100])  # a damaged log costs only its own figure
    main(["figures", "--profile", str((pins.RELEASED / stored).with_name("tiny.toml")), "--out", str(out)])
    for path in (pins.RELEASED / stored).glob("*.csv"):
        old, new = pd.read_csv(path), pd.read_csv(out / path.name)
        if stored == "study":  # that release understated one column
            old = old.drop(columns="detectable", errors="ignore")
        old, new = (table[old.columns].sort_values("arm", kind="stable", ignore_index=True) for table in (old, new))
        pd.testing.assert_frame_equal(new, old)
    assert (out / "figures" / "miniworld_outcomes.png").exists()
    assert (out / "figures" / "miniworld_tags.png").exists() == (stored != "study")


def test_a_later_format_is_refused(tmp_path):
    out = shutil.copytree(pins.RELEASED / "study", tmp_path / "study")
    for path in (next(out.glob("runs/*/run.json")), out / "experiments" / "miniworld.json"):
        write_json(path, read_json(path) | {"format": 99})
        with pytest.raises(CosmoError, match=f"{path.parent.name}.* later release"):
            Results(out)
