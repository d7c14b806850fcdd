"""A rating moves its answer's probability its own way, through real `train()`."""

import json
from dataclasses import replace

import pandas as pd
import pins
import pytest
import torch
import toy
from datasets import Dataset
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from toy import sequence_logps
from transformers import AutoModelForCausalLM, AutoTokenizer, ByT5Tokenizer, PreTrainedTokenizerFast

from cosmo.episode import Episode
from cosmo.errors import CosmoError
from cosmo.explore import EpisodeLog
from cosmo.feedback.lesson import MOST_BOOST, Lesson
from cosmo.feedback.report import verdict
from cosmo.feedback.teacher import MOST_REPEATS
from cosmo.model.batches import unpad
from cosmo.run.identity import Identity
from cosmo.run.rated import posed_ratings
from cosmo.run.settings import Evaluation, Run
from cosmo.run.train import train
from cosmo.store.files import write_jsonl
from cosmo.store.ratings import rate, read_ratings
from cosmo.store.records import read_records
from cosmo.tasks.prompts import Prompter

STEADY = {"lr_scheduler_type": "constant"}


def probability(model, prompt, answer, tokenizer=None):
    """Of the answer and then the end, worked out with no part of the kit."""
    tokenizer = tokenizer or toy.tokenizer()
    prompt_ids, ids = tokenizer([prompt, answer], add_special_tokens=False)["input_ids"]
    return sequence_logps(model, prompt_ids, [*ids, tokenizer.eos_token_id]).sum().exp().item()


def flat(completions, **_):
    return [0.0] * len(completions)


def rated(*triples):
    return {"ratings": [dict(zip(("prompt", "completion", "rating"), triple, strict=True)) for triple in triples]}


def test_passing_programs_that_are_rated_down_become_unlikely(tmp_path, grader, monkeypatch, capsys):
    monkeypatch.setenv("COSMO_CACHE_DIR", str(tmp_path))
    pins.use_fixed_start(tmp_path)
    run = Run(benchmark="miniworld", micro_batch=16, **pins.SIZES | {"steps": 4, "repairs": 0, "eval_every": 9})
    plain = train(run, tmp_path, grader)
    episodes = pd.read_json(plain / "episodes.jsonl.gz", lines=True).query("not is_repair").drop_duplicates("task_id")
    scolded = episodes.query("outcome == 'passed'").head(3)
    praised = episodes.query("outcome != 'passed'").head(1)
    path = tmp_path / "ratings.jsonl"
    for table, rating in ((scolded, -1), (praised, 1)):
        for episode in table.itertuples():
            rate(path, episode.task_id, episode.text, rating)
    world = Identity.of(run, grader)
    never_met, held_out = world.benchmark.get("miniworld/train/900"), world.held_out[0]
    for task_id in (never_met.task_id, held_out.task_id, "miniworld/test/900", "HumanEval/0"):
        rate(path, task_id, never_met.reference, -1)
    taught = train(replace(run, ratings=path), tmp_path, grader)

    tokenizer = AutoTokenizer.from_pretrained(plain / "model")
    policies = [AutoModelForCausalLM.from_pretrained(folder / "model") for folder in (plain, taught)]
    report = [record.fields for record in read_records(taught / "rated.jsonl")]
    lessons = [row for row in report if not row["left_out"]]
    assert sorted(row["rating"] for row in lessons) == [-1, -1, -1, -1, 1]
    for row in lessons:
        prompt = world.benchmark.request(world.benchmark.get(row["task_id"])) + "\n"
        without, after = (probability(policy, prompt, row["program"], tokenizer) for policy in policies)
        assert after == pytest.approx(row["after"], rel=1e-2)
        assert after > max(without, row["before"]) if row["rating"] > 0 else after < 0.7 * min(without, row["before"])
    assert {row["task_id"] for row in report if row["left_out"]} == {
        held_out.task_id,
        "miniworld/test/900",
        "HumanEval/0",
    }
    said = capsys.readouterr().err
    assert f"held out, so it must never be trained on. See '{held_out.task_id}'" in said
    assert "4 of 4 answers rated down became less likely" in said
    assert "Replay" not in said and said.count("Ratings:") == 1
    assert json.loads((taught / "run.json").read_text())["counts"]["optimizer_steps"] >= 4 * 2


@pytest.mark.parametrize("arm", ["cosmocore", "grpo", "oracle", "lucid"])
def test_a_rating_beats_the_reward_under_any_arm(tmp_path, arm):
    """The reward likes "a", which is also the oracle's reference. The two long answers are never sampled."""
    ratings = [("bb", "a", -1), ("cab", "f", 1), ("eb", "abcde", -1), ("dddd", "fedcb", 0.5)]
    taught = toy.trained(tmp_path, extra=rated(*ratings), arm=arm, reward=toy.starts_with_a, max_steps=3, **STEADY)
    assert not {"abcde", "fedcb"} & set(taught.inspect.episodes()["text"])
    for prompt, answer, rating in ratings:
        before, after = (probability(model, prompt, answer) for model in (toy.model(), taught.model))
        assert (after / before) ** rating > 2 ** abs(rating), answer


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.floats(0.01, 1), st.sampled_from([-1, 1]), st.floats(-2000, 0), st.floats(-2000, 0))
def test_a_push_is_bounded_and_has_its_ratings_sign_however_likely_the_answer(size, sign, before, now):
    def scored(logp):
        return [Episode([1], [2], [logp], advantage=0.0, reward=0.0, td=0.0)]

    lesson = Lesson(sign * size, scored(before), scored(now))
    assert all(0 < sign * row.replay_advantage <= MOST_BOOST for row in lesson.rows())
    if sign * (now - before) <= 0:  # it has not moved its way
        assert lesson.shortfall > 0 and lesson.rows()


@pytest.mark.parametrize("source", ["ratings", "log_extra"])
def test_a_rated_answer_never_reaches_the_loss_with_the_other_sign(tmp_path, monkeypatch, source):
    """By day or by night. A reward function rates it only from the third step, when the buffer already holds it."""

    def reward(completions, log_extra, trainer_state, **more):
        if source == "log_extra" and trainer_state.global_step >= 2:
            log_extra("rating", [-1 if text == "a" else None for text in completions])
        return [float(text == "a") for text in completions]

    options = {"max_completion_length": 1, "per_device_train_batch_size": 16, "learning_rate": 1e-5, "arm": "uniform"}
    extra = rated(("b", "a", -1)) if source == "ratings" else {}
    run = toy.trainer(tmp_path, reward=reward, dataset=toy.prompts(*"b" * 8), extra=extra, **options)
    pushes, loss = [], run._stock_loss

    def spy(model, batch, scores):
        rows = zip(unpad(batch["completion_ids"], batch["completion_mask"]), batch["advantages"].tolist(), strict=True)
        pushes.extend(advantage for ids, advantage in rows if ids == [1] and run.state.global_step >= 2)
        return loss(model, batch, scores)

    monkeypatch.setattr(run, "_stock_loss", spy)
    run.train()
    assert len(pushes) > 10 and max(pushes) < 0


def test_a_scolded_success_is_not_pruned_and_is_taught_in_later_steps(tmp_path):
    def all_pass(completions, log_extra, trainer_state, **_):
        log_extra("outcome", ["passed"] * len(completions))
        log_extra("rating", [-1 if row == trainer_state.global_step == 0 else None for row in range(len(completions))])
        return [1.0] * len(completions)

    run = toy.trained(tmp_path, reward=all_pass, prune_entropy=9, night_steps=0, learning_rate=2e-4, **STEADY)
    (lesson,) = run.teacher.logged.values()
    assert [episode.rating for episode in run.buffer.episodes] == [-1] and run.teacher.steps_taken == 4
    log = EpisodeLog(tmp_path)
    assert log.under(log.rules)["fate"].equals(log.episodes["fate"])
    assert sequence_logps(run.model, lesson.prompt_ids, lesson.completion_ids).sum() < sum(lesson.logps) - 0.1


def test_lucid_does_not_keep_a_scolded_program_as_its_fix(tmp_path):
    def reward(completions, **_):
        return [float(text in ("a", "b")) for text in completions]

    options = {"arm": "lucid", "reward": reward, "dataset": toy.prompts(*"c" * 8), "max_completion_length": 1}
    options |= {"max_steps": 2, "night_steps": 1}
    fixes = [
        toy.trained(tmp_path, extra=rated(("c", scolded, -1)), **options).memory.cases["c"].fix for scolded in "ab"
    ]
    assert fixes == [toy.tokenizer().encode(other) for other in "ba"]


def test_lessons_stop_once_a_bad_answer_is_very_unlikely(tmp_path):
    options = {"arm": "grpo", "reward": flat, "max_steps": 6, "learning_rate": 1e-2, **STEADY}
    run = toy.trained(tmp_path, extra=rated(("a", "bcd", -1)), **options)
    steps = toy.logged(run, "cosmo/optimizer_steps")
    assert steps[0] > 1 and steps[-1] - steps[-2] == 1


def test_a_rating_that_loses_is_reported_and_its_repeats_are_limited(tmp_path):
    ratings = rated(("a", [{"role": "assistant", "content": "b"}], 1))
    run = toy.trained(tmp_path, extra=ratings, arm="grpo", max_steps=1, learning_rate=1e-7)
    assert run.teacher.steps_taken == 1 + MOST_REPEATS
    lost = run.inspect.ratings().assign(log_ratio=-0.1)
    assert "0 of 1 answers rated up became more likely. For the rest, train for longer" in verdict(lost)


def test_more_ratings_than_a_batch_holds_are_all_taught(tmp_path):
    ratings = [(prompt, answer * 3, -1) for prompt in "abc" for answer in "abcdef"]
    table = pd.DataFrame(ratings, columns=["prompt", "completion", "rating"])
    run = toy.trained(tmp_path, extra={"ratings": table} | toy.lora(), beta=0.05, reward=flat, max_steps=1)
    report = run.inspect.ratings()
    assert run.teacher.steps_taken >= 3 and (report["after"] < report["before"]).sum() == 18


def test_a_rating_out_of_range_is_named(tmp_path):
    def stars(completions, log_extra, **_):
        log_extra("rating", [5] * len(completions))
        return toy.has_a(completions)

    with pytest.raises(ValueError, match="-1 to 1, not 5"):
        toy.trained(tmp_path, reward=stars)


def test_ratings_that_match_nothing_are_reported_and_change_nothing(tmp_path, capsys):
    rows = {"prompt": ["a", "bb", "c", "d"], "task_id": ["one", "twice", "twice", "other"]}
    options = {"dataset": Dataset.from_dict(rows), "max_steps": 1}
    held_out = {"eval_dataset": Dataset.from_dict({"prompt": ["ff"], "task_id": ["unseen"]})}
    for task_id, program in (("unseen", "a"), ("absent", "a"), ("twice", "a"), ("one", "xyz")):
        rate(tmp_path / "ratings.jsonl", task_id, program, 1)
    plain = toy.weights(toy.trained(tmp_path, **options))
    for ratings in ({"ratings": tmp_path / "ratings.jsonl"}, rated(("ff", "a", 1))):
        capsys.readouterr()
        assert torch.equal(toy.weights(toy.trained(tmp_path, extra=held_out | ratings, **options)), plain)
        assert "held out, so it must never be trained on" in capsys.readouterr().err
    report = toy.trainer(
        tmp_path, extra=held_out | {"ratings": tmp_path / "ratings.jsonl"}, **options
    ).inspect.ratings()
    reasons = {"unseen": "held out", "absent": "no such", "twice": "several prompts", "one": "cannot write"}
    assert [reasons[row.task_id] in row.left_out for row in report.itertuples()] == [True] * 4


@pytest.mark.parametrize(
    ("ratings", "message"),
    [
        ([{"prompt": "a", "rating": 1}], r"ratings\[0\] must be a dict with the keys"),
        (rated(("a", "b", 1), ("a", "b", 5))["ratings"], r"ratings\[1\]: 'rating' must be .* not 5"),
        (rated(("a", ["b"], 1))["ratings"], "'completion' must be text"),
        (5, "a file's path, or rows"),
        ("absent.jsonl", "absent.jsonl: cannot be read"),
    ],
)
def test_bad_ratings_are_named_before_training(tmp_path, ratings, message):
    with pytest.raises(CosmoError, match=message):
        toy.trainer(tmp_path, extra={"ratings": ratings})


def test_an_answer_is_taught_with_the_tokens_that_the_policy_would_write_and_with_each_ending(tmp_path):
    """This tokenizer, like SentencePiece, puts a space before text that stands alone."""
    pieces = ["<eos>", "▁", "a", "b", "\n", "c", "d"]
    core = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<eos>", pad_token="<eos>")
    extra = rated(("a", "bb", -1), ("b", "c" * 9, -1)) | {"processing_class": tokenizer}
    run = toy.trainer(tmp_path, extra=extra, stop_strings=["\nd"], max_steps=1)

    def probabilities():
        """Of "bb" with either ending, and of the other as far as max_completion_length."""
        rows = (([1, 2], [3, 3, 0]), ([1, 2], [3, 3, 4]), ([1, 3], [5] * 6))
        return [sequence_logps(run.model, *row).sum().exp().item() for row in rows]

    before = probabilities()
    run.train()
    after, report = probabilities(), run.inspect.ratings()
    assert all(now < then for now, then in zip(after, before, strict=True))
    for column, (ended, stopped, long) in (("before", before), ("after", after)):
        assert list(report[column]) == pytest.approx([ended + stopped, long], rel=1e-3)


def test_a_function_body_that_release_0_1_saved_gets_its_indent_back(tmp_path, data, grader):
    run = Run(tasks=data / "tasks.jsonl", model=str(pins.WEIGHTS), ratings=tmp_path / "ratings.jsonl")
    write_jsonl(run.ratings, [])
    task = Identity.of(run, grader).training[0]
    rate(run.ratings, task.task_id, "x = 1\n    return x", -1)
    rate(run.ratings, task.task_id, "\n\n  return 2\n", -1)
    posed = posed_ratings(Identity.of(run, grader), Prompter(Evaluation(), ByT5Tokenizer()))
    assert [one.program for one in posed] == ["\n\n  return 2\n", "\n    x = 1\n    return x"]


def test_ratings_may_be_saved_from_a_spreadsheet(tmp_path):
    path = tmp_path / "ratings.csv"
    path.write_text("format,task_id,program,rating\r\n1,007,x = 1,-0.5\r\n", "utf-8-sig")
    assert read_ratings(path) == {("007", "x = 1"): -0.5}
