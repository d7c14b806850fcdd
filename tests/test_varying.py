"""A run's reward, tagger, learner and options of GRPOConfig, with the examples in docs/reproduce.md."""

import json
import sys
import threading
import warnings
from dataclasses import replace

import pins
import pytest
import torch
import toy
import tyro
from examples import block
from test_saved import save_base

import cosmo
from cosmo import CosmoConfig
from cosmo.errors import BadSettings, CosmoError
from cosmo.run import grpo_options
from cosmo.run.identity import Identity
from cosmo.run.record import Record
from cosmo.run.settings import Run, Tasks
from cosmo.run.train import train
from cosmo.store.records import read_records
from cosmo.study.experiment import planned
from cosmo.study.results import read_episodes
from cosmo.surprise import RewardScale, TaskValues
from cosmo.tagger import Tagger
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.code_task import read_tasks
from cosmo.tools.cli import main

SMALL = {"max_level": 1, "task_count": 4, "pool": 4, "steps": 2, "repairs": 0, "max_new_tokens": 32}
SMALL |= {"prompts_per_step": 2, "micro_batch": 8, "weights": pins.WEIGHTS}
TINY = Run(benchmark="miniworld", **SMALL)


def runs(**changes):
    study = planned(["cosmocore"], [0], None, profile="smoke", out=None, **changes)
    return [one.run for one in study.profile.plans["miniworld"]]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    yield tmp_path
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


def test_the_documented_changes_reach_the_workers_and_the_record(folder):
    example = block("docs/reproduce.md", "python", "short_and_right")
    small = SMALL | {"weights": str(pins.WEIGHTS), "seeds": [0], "setting": "undertrained", "workers": 1}
    cell = {"__name__": "__main__"}
    exec(example.replace("beta=0.04", f"beta=0.04, **{small}"), cell)
    result = cell["result"]
    assert set(result.runs["learner"]) == set(result.readings["learner"]) == {"value"}
    assert set(result.claims.query("n > 0")["learner"]) == {"value"}
    name = result.runs.set_index("arm")["run"]["cosmocore"]
    settings, made = result.records[name].settings, result.out / "runs" / name
    assert settings.reward.startswith("short_and_right#") and settings.tagger.startswith("every_failure_stings#")
    assert settings.grpo == {"beta": 0.04} and "kl" in next(read_records(made / "metrics.jsonl")).fields
    episodes = read_episodes(made)
    failed = episodes["outcome"] != "passed"
    assert 0 < failed.sum() < len(episodes) and (episodes["fate"] == "dream").equals(failed)
    assert (episodes["raw_reward"] > 0).equals(~failed) and episodes["raw_reward"].nunique() > 2
    assert result.runs.set_index("arm")["queued_share"].to_dict() == {"uniform": 0, "cosmocore": 1}


def test_partial_credit_changes_the_reward_and_no_measure(grader, tmp_path):
    run = replace(TINY, steps=1, prompts_per_step=12, pool=12)
    plain, partial = (train(replace(run, reward=reward), tmp_path, grader) for reward in ("passed", "partial"))
    episodes = read_episodes(partial)
    assert (episodes["raw_reward"] == 1).equals(episodes["outcome"] == "passed")
    assert set(episodes.query("error == 'wrong rows'")["raw_reward"]) == {0.5}
    assert set(read_episodes(plain)["raw_reward"]) == {0, 1}
    samples = [record.fields["passed"] for record in read_records(partial / "samples.jsonl.gz")]
    assert Record.read(partial).after.hallucination_rate == 1 - sum(samples) / len(samples)
    assert Record.read(partial).before == Record.read(plain).before


ASSERTS = "".join(f"    assert f({n}) == {n * n}\n" for n in (5, 0, 2, -1))
METHODS = "".join(f"    def test_{n}(self):\n        assert square({n}) == {n * n}\n" for n in (5, 0, 2, 1))
PARAMETERS = "import pytest\n@pytest.mark.parametrize('n', [5, 0, 2, -1])\n"
#: Twice n is right for 0 and 2, which is half of each suite.
SUITES = {
    "check": {"test": f"def check(f):\n    assert True\n{ASSERTS}"},
    "a loop": {"test": "def check(f):\n    for n in (5, 0, 2, -1):\n        assert f(n) == n * n\n"},
    "statements": {"test": ASSERTS.replace("    assert f", "assert square")},
    "unittest": {"test": f"import unittest\nclass Case(unittest.TestCase):\n{METHODS}"},
    "pytest": {
        "test": f"{PARAMETERS}def test_n(n):\n    assert square(n) is not None\n    assert square(n) == n * n\n"
    },
    "visible too": {"visible_test": "assert square(5) == 25", "test": "for n in (0, 2, 1): assert square(n) == n * n"},
    "inputs": {"base_input": [[5], [0]], "plus_input": [[2], [-1]]},
}


@pytest.mark.parametrize("reference", ["    return n ** 2\n", ""], ids=["reference", "none"])
def test_the_share_of_tests_that_pass_in_each_style(grader, tmp_path, reference):
    usual = {
        "entry_point": "square",
        "prompt": 'def square(n):\n    """Its square."""\n',
        "canonical_solution": reference,
    }
    suites = {name: fields for name, fields in SUITES.items() if reference or "test" in fields}
    lines = [json.dumps(usual | fields | {"task_id": name}) for name, fields in suites.items()]
    (tmp_path / "tasks.jsonl").write_text("\n".join(lines))
    rigged = "    class Any:\n        __eq__ = lambda *_: True\n    return Any()"
    wanted = {"    return n * n": 1, "    return 2 * n": 0.5, "    return {0: 0, 2: 4}[n]": 0.5, "    return (": 0}
    tasks = read_tasks(tmp_path / "tasks.jsonl")
    for text, share in wanted.items() if reference else [("    return 2 * n", 0.5)]:
        found = grader.shares_passed(tasks, grader.grade(tasks, [text] * len(tasks)))
        assert dict(zip(suites, found, strict=True)) == dict.fromkeys(suites, share), text
    assert grader.shares_passed(tasks[:1], grader.grade(tasks[:1], [rigged])) == [0]


def test_tests_that_an_error_hides_count_as_failed_and_a_folders_tests_count_too(grader, tmp_path):
    test = "def check(f):\n    for n in range(10):\n        got = f(n)\n        assert got == n\n"
    record = {"task_id": "same", "entry_point": "same", "prompt": "def same(n):\n", "test": test}
    (tmp_path / "tasks.jsonl").write_text(json.dumps(record | {"canonical_solution": "    return n\n"}))
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "maths.py").write_text('def same(n):\n    """Itself."""\n    return n\n')
    test = "import pytest\nfrom maths import same\n@pytest.mark.parametrize('n', range(9, -1, -1))\n"
    (tmp_path / "code" / "test_maths.py").write_text(f"{test}def test_same(n):\n    assert same(n) == n\n")
    tasks = [*read_tasks(tmp_path / "tasks.jsonl"), Benchmark(Tasks(tasks=tmp_path / "code")).get("maths/same")]
    assert grader.shares_passed(tasks, grader.grade(tasks, ["    return [0, 1, 2][n]"] * 2)) == [0.3, 0.3]


def test_each_change_makes_a_new_run_from_the_same_start(grader, folder):
    def cell(limit):
        names = {"__name__": "__main__"}
        exec(f"from helpers import cost\ndef own(passed): return [cost(ok) - {limit} for ok in passed]", names)
        return names["own"]

    def identity(**changes):
        return Identity.of(replace(TINY, **changes), grader)

    helpers = folder / "helpers.py"
    helpers.write_text("def cost(ok):\n    return ok\ndef tags(episode):\n    return 0, 0\ndef own(passed): ...\n")
    changes = [{}, {"reward": "partial"}, {"reward": cell(1)}, {"reward": cell(2)}, {"learner": "value"}]
    changes += [{"grpo": {"beta": 0.1}}, {"grpo": {"beta": 0.2}}, {"tagger": "helpers:tags"}, {"reward": "helpers:own"}]
    found = [identity(**change) for change in changes]
    assert [one.name for one in found] == [identity(**change).name for change in changes]
    helpers.write_text(helpers.read_text().replace("return ok", "return 2 * ok"))
    found += [identity(**changes[place]) for place in (2, -2, -1)]
    assert len({one.name for one in found}) == len(found) and len({one.start_key for one in found}) == 1
    with pytest.raises(BadSettings, match="code of own has just changed"):
        found[len(changes) - 1].run.reward.load()


def test_options_are_written_alike_in_a_call_a_sweep_and_a_command():
    (flat,), (nested,) = runs(beta=0.1, loss_type="grpo"), runs(grpo={"loss_type": "grpo", "beta": 0.1})
    command = tyro.cli(Run, args=["--grpo", "loss-type=grpo", "beta=0.1", "--reward", "partial", "--learner", "value"])
    assert flat == nested and flat.grpo == command.grpo == {"beta": 0.1, "loss_type": "grpo"}
    swept = runs(sweep={"beta": [0, 0.1], "reward": ["partial", lambda passed: passed]})
    assert len({(run.grpo["beta"], str(run.reward)) for run in swept}) == 4


def test_the_command_trains_an_adapter_with_them_and_saves_only_that(folder, data):
    save_base()
    (folder / "mine.py").write_text("def longer(completions):\n    return map(len, completions)\n")
    small = "--steps 1 --repairs 0 --samples 1 --max-new-tokens 8 --reward mine:longer --grpo beta=0.1"
    main(["train", "--model", "base", "--tasks", str(data / "tasks.jsonl"), *small.split()])
    (made,) = folder.glob("results/train/runs/*")
    assert {"kl", "rewards/longer/mean"} <= next(read_records(made / "metrics.jsonl")).fields.keys()
    assert list(made.glob("model/**/*.safetensors")) == [made / "model" / "adapter_model.safetensors"]


def test_every_option_at_its_default_is_taken_or_says_why_not():
    defaults, taken = CosmoConfig.__dataclass_fields__, {}
    for name in grpo_options.option_types().keys() - {"reward_range", "steps_per_generation"}:
        try:
            taken[name] = grpo_options._checked(name, defaults[name].default)
        except BadSettings as error:
            assert "give that" in str(error) or "cannot be set, since" in str(error), error
    assert {"beta", "temperature", "optim", "weight_decay", "loss_type", "report_to", "use_vllm"} <= taken.keys()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"temprature": 0.5}, "did you mean 'temperature'"),
        ({"grpo": {"temprature": 0.5}}, "did you mean 'temperature'"),
        ({"grpo": "beta"}, "must be a table"),
        ({"num_generations": 8}, "its own setting group_size"),
        ({"grpo": {"learning_rate": 0.1}}, "its own setting learning_rate"),
        ({"push_to_hub": True}, "cannot be set, since a run saves"),
        ({"beta": "0.1"}, "beta must be a valid number"),
        ({"beta": float("nan")}, "beta must be a number"),
        ({"temperature": 0}, "temperature must be greater than 0"),
        ({"loss_type": "ppo"}, "loss_type must be 'dapo'"),
        ({"scale_rewards": "none", "learner": "value"}, "needs the learner group"),
        ({"steps_per_generation": 3, "micro_batch": 2}, "multiple of group_size"),
        ({"lr_scheduler_kwargs": {"num_cycles": 2}}, "has no kwargs"),
        ({"learner": "critic"}, "learner must be 'group' or 'value'"),
        ({"reward": "partal"}, "reward must be 'passed', 'partial', a function"),
        ({"reward": 3}, "reward must be"),
        ({"reward": "absent:reward"}, "No module named 'absent'"),
        ({"reward": lambda program: 1}, "asks for 'program'"),
        ({"reward": lambda passed, lock=threading.Lock(): passed}, "cannot be sent"),  # noqa: B008
        ({"tagger": lambda episode, rules: (0, 0)}, "function of one episode"),
        ({"tagger": dict}, "subclass of cosmo.tagger.Tagger"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named_before_any_run(changes, message):
    with pytest.raises(CosmoError, match=message):
        cosmo.experiment(["uniform"], profile="smoke", **changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": lambda passed: 1.0}, "must return a list with a finite number or None for each of 8"),
        ({"reward": lambda passed: [float("nan")] * len(passed)}, "finite number"),
        ({"tagger": lambda episode: 1.0}, "must return a valence and an arousal"),
        ({"tagger": lambda episode: (0, -1)}, "an arousal from 0 to 1"),
        ({"grpo": {"optim": "adamw_typo"}}, "cannot start with optim so set: adamw_typo"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_that_shows_only_in_training_is_named(grader, tmp_path, changes, message):
    with pytest.raises(BadSettings, match=message):
        train(replace(TINY, **changes), tmp_path, grader)


def test_an_option_that_cannot_act_alone_says_so():
    with pytest.warns(UserWarning, match="epsilon has no effect on a wake step unless you set num_iterations"):
        runs(epsilon=0.1, num_iterations=1)
    with warnings.catch_warnings(action="error"):
        runs(epsilon=0.1, num_iterations=2, loss_type="sapo", sapo_temperature_neg=2)


def test_a_batch_that_is_used_twice_is_counted_once_and_a_warm_up_acts(grader, tmp_path):
    made = train(replace(TINY, steps=3, grpo={"num_iterations": 2, "warmup_steps": 2}), tmp_path, grader)
    record, rates = Record.read(made), [row.fields["learning_rate"] for row in read_records(made / "metrics.jsonl")]
    assert record.counts.executions == len(read_episodes(made)) == 2 * TINY.rows
    assert rates == pytest.approx([0, TINY.learning_rate / 2, TINY.learning_rate])


def test_a_taggers_class_gets_the_hidden_states_and_is_saved(tmp_path):
    class Calm(Tagger):
        def tag(self, episodes, hidden):
            metrics = super().tag(episodes, hidden)
            for episode in episodes:
                episode.set_tags(episode.valence, 0.0)
            return metrics | {"width": hidden.shape[1]}

    run = toy.trained(tmp_path, extra={"tagger": Calm}, max_steps=2, save_strategy="steps", save_steps=2)
    assert toy.logged(run, "cosmo/width") == [32, 32] and not run.buffer.counts["dream"]
    assert len(torch.load(tmp_path / "checkpoint-2" / "cosmo_state_0.pt")["tagger"]["window"]) == 16


def test_a_tasks_estimate_follows_its_rewards():
    scale, rewards = RewardScale(torch.ones(1), [0, 1], TaskValues()), torch.tensor([[0.0, 0.0], [1.0, torch.nan]])
    found = [scale(rewards[..., None], torch.zeros(2, 2), ["hard", "easy"]) for _ in range(3)]
    assert [one["td"][:, 0].tolist() for one in found] == [[-size, size] for size in (1, 0.75, 0.5625)]
    assert found[0]["advantage"][0].tolist() == [-1, -1]


@pytest.mark.parametrize("fast", [True, False])
def test_under_value_alone_a_group_that_all_failed_teaches_and_enters_the_queue(tmp_path, fast):
    options = {"reward": lambda completions, **_: [0.0] * len(completions), "max_steps": 1, "fast_paths": fast}
    group, value = (toy.trained(tmp_path, learner=learner, **options) for learner in ("group", "value"))
    assert (toy.logged(group, "grad_norm"), group.night_steps_taken, group.buffer.counts["dream"]) == ([0], 0, 0)
    assert toy.logged(value, "grad_norm")[0] > 0 and value.night_steps_taken == 3
    assert toy.logged(value, "cosmo/queued_share") == toy.logged(value, "cosmo/dream_weight_share") == [1]


def test_under_value_alone_a_failure_that_the_policy_has_left_is_drawn_no_more(tmp_path):
    group, value = (toy.trained(tmp_path, learner=learner, learning_rate=0.02) for learner in ("group", "value"))
    spent = [episode for episode in value.buffer.episodes if episode.spent]
    assert spent and all(episode.replays and episode.advantage < 0 for episode in spent)
    assert not any(episode.spent for episode in [*value.buffer.draw(1000), *group.buffer.episodes])


def test_a_checkpoint_resumes_only_under_its_own_learner(tmp_path):
    toy.trained(tmp_path, max_steps=1, save_strategy="steps", save_steps=1)
    with pytest.raises(ValueError, match="made with learner='group'"):
        toy.trainer(tmp_path, learner="value").train(resume_from_checkpoint=str(tmp_path / "checkpoint-1"))
