"""What `cosmo train` says while it runs, and at its end."""

import contextlib
import io
import re
import shutil

import numpy as np
import pandas as pd
import pins
import pytest
from matplotlib.image import imread

from cosmo.run.recipe import Training
from cosmo.run.record import Record
from cosmo.run.settings import Run
from cosmo.run.train import train
from cosmo.store.files import write_json, write_jsonl
from cosmo.store.records import read_records
from cosmo.tools.account import BETTER, WORSE, Change, account
from cosmo.tools.cli import main
from cosmo.tools.curve import learning_curve

SIZES = {"max_level": 1, "task_count": 6, "pool": 6, "steps": 3, "repairs": 1, "max_new_tokens": 40}
SETTINGS = {"benchmark": "miniworld", "weights": pins.WEIGHTS, "arm": "lucid", "eval_every": 100, **SIZES}


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A run's folder, and what its command wrote to stdout and to stderr."""
    out = tmp_path_factory.mktemp("it's here")  # which the code that loads the model must quote
    flags = [word for name, value in SETTINGS.items() for word in (f"--{name.replace('_', '-')}", str(value))]
    with contextlib.redirect_stdout(io.StringIO()) as said, contextlib.redirect_stderr(io.StringIO()) as meanwhile:
        main(["train", *flags, "--out", str(out / "it's")])
    return next(out.glob("*/runs/*")), said.getvalue(), meanwhile.getvalue()


@pytest.fixture
def retold(real, tmp_path):
    """The account of that run, on one line, had these been its scores, its counts or its tries' outcomes."""

    def tell(by_task=None, counts=None, outcomes=None):
        folder = shutil.copytree(real[0], tmp_path / "run", dirs_exist_ok=True)
        stored = Record.read(folder).model_dump()
        stored["by_task"] |= by_task or {}
        stored["counts"] |= counts or {}
        write_json(folder / "run.json", stored)
        if outcomes:
            rows = [{"step": 1, "task_id": one, "outcome": one, "advantage": 0.0} for one in outcomes]
            write_jsonl(folder / "episodes.jsonl.gz", rows)
        return " ".join(account(folder).split())

    return tell


def rows(path):
    return pd.DataFrame(record.fields for record in read_records(path))


def by_task(*scores):
    return {f"t{number}": float(score) for number, score in enumerate(scores)}


def test_every_stretch_says_what_it_is_doing(real):
    folder, _, meanwhile = real
    stretches = ["Checking the tasks", "Loading", "Scoring the start on 6 tasks: 100%", "practised tasks: 100%"]
    stretches += ["Training: step 3/3", "trained model on 6 tasks: 100%", "practised tasks: 100%", "repairs: 100%"]
    assert re.search(".*".join(stretches), meanwhile, re.DOTALL)
    assert f"{(rows(folder / 'episodes.jsonl.gz')['outcome'] == 'passed').mean():.0%} of tries pass" in meanwhile


def test_the_pass_rate_so_far_covers_the_steps_before_an_interruption(real, grader, tmp_path, capsys):
    def stop(step):
        if step == 3:
            raise KeyboardInterrupt

    run = Training(**SETTINGS, save_every=1)
    with pytest.raises(KeyboardInterrupt):
        train(run, tmp_path, grader, stop)
    assert "Training" not in capsys.readouterr().err  # in a study, runs are quiet
    train(run, tmp_path, grader, verbose=True)
    resumed, unbroken = (re.findall(r"step 3/3.*left(.*solved)", text) for text in (capsys.readouterr().err, real[2]))
    assert resumed[-1] == unbroken[-1]


def test_the_account_agrees_with_the_runs_files_and_its_code_loads_the_model(real):
    folder, said, _ = real
    record = Record.read(folder)
    practised, new = (said.partition(heading)[2] for heading in ("6 practised tasks.", "6 new tasks."))
    for text, name, start in ((practised, "practised", record.practised[0]), (new, "samples", record.before)):
        after = rows(folder / f"{name}.jsonl.gz")["passed"].mean()
        assert f"{1 - start.hallucination_rate:.0%} passed before, {after:.0%} after" in text.partition("Greedy")[0]
    assert f"Greedy: {record.before.pass_at_1:.0%} passed before, {record.after.pass_at_1:.0%} after" in new
    assert str(folder / "curve.png") in said and imread(folder / "curve.png").std() > 0
    loaded = {}
    exec(said[said.index("folder = ") :], loaded)
    assert loaded["model"].name_or_path == str(folder / "model")


def test_practised_and_new_tasks_are_told_apart(retold):
    said = retold(
        {
            "start_practised_rate": by_task(*[1] * 20, *[0] * 20),
            "practised_rate": by_task(*[1] * 5, *[0] * 35),
            "start_practised_pass_at_1": by_task(0, 1, 1, 0),
            "practised_pass_at_1": by_task(1, 0, 1, 0),
            "start_hallucination_rate": by_task(1, 1, 1, 0),
            "hallucination_rate": by_task(1, 1, 0, 0),
            "start_pass_at_1": by_task(*[1] * 20),
            "pass_at_1": by_task(*[0] * 20),
        }
    )
    assert said.startswith("On practised tasks: better, with 75% fewer failures")
    assert "On new tasks: no clear change, but its greedy programs are worse." in said
    assert "no evidence of general skill" in said and "Fixed 1: t0 Broke 1: t1" in said
    assert "25% passed before, 50% after. No clear change: +25 points" in said


def test_the_two_intervals_never_disagree_and_hold_their_level():
    rng, covered = np.random.default_rng(0), []
    for fewer in [0, 0.3] * 150:
        odds = rng.beta(0.6, 0.4, 60)  # of failing, for each task
        change = Change(*(by_task(*1 - rng.binomial(2, odds * share) / 2) for share in (1, 1 - fewer)))
        span = re.search(r"interval (.*)\)", change.failures)[1]
        assert ("more" not in span) == (change.finding == BETTER) and ("fewer" not in span) == (change.finding == WORSE)
        ends = [float(end) for end in re.findall(r"([\d.]+)%", span)]
        covered.append(("more" in span or ends[0] <= 30) and ends[1] >= 30 if fewer else "more" in span)
    assert np.mean(covered) > 0.93


@pytest.mark.parametrize(
    ("outcomes", "night_steps", "expected"),
    [
        (
            ["timeout", "timeout", "no_code"],
            0,
            "Nothing could be learned: all 3 tries in training failed (2 as timeout",
        ),
        (["passed"] * 2, 0, "Nothing could be learned: all 2 tries in training passed. Try harder tasks"),
        (["passed", "timeout"], 0, "none was better than another. Try a larger --group-size"),
        (["timeout"] * 2, 1, "It had little to learn from: all 2 tries"),  # as `oracle` does, from references
    ],
)
def test_it_says_when_nothing_could_be_learned(retold, outcomes, night_steps, expected):
    assert expected in retold(counts={"optimizer_steps": SIZES["steps"] + night_steps}, outcomes=outcomes)


@pytest.mark.parametrize(
    ("entered", "drawn", "night_steps", "expected"),
    [(0, 0, 2, "did not act: no try entered"), (3, 4, 0, "led to no update"), (3, 4, 2, "acted: it took in 3")],
)
def test_it_says_whether_the_dream_queue_acted(retold, entered, drawn, night_steps, expected):
    assert expected in retold(counts={"dream_episodes": entered, "dream_draws": drawn, "night_steps": night_steps})


def test_a_run_that_trains_nothing_has_an_account(grader, tmp_path):
    said = account(train(Run(**SETTINGS | {"arm": "untrained", "repairs": 0}), tmp_path, grader))
    assert "Nothing was trained" in said and "curve" not in said and said.count("Fixed none.") == 2


def test_the_curve_rises_with_solved_tasks_even_as_tries_turn_to_harder_ones(real):
    tries = pd.DataFrame({"step": [1, 1, 2, 2, 3, 3], "task_id": list("abccdd"), "passed": [1, 1, 1, 0, 0, 0]})
    scored, training = learning_curve(Record.read(real[0]), tries.astype({"passed": bool})).axes
    assert [list(line.get_xdata()) for line in scored.lines] == [[0, 3]] * 2
    assert [list(line.get_ydata()) for line in training.lines] == [[0.5, 0.75, 0.75], [1, 0.5, 0]]
