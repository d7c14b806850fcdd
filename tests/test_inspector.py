"""Seeing inside a trainer from a plain TRL script."""

import gzip

import pytest
import torch
import toy
from trl import GRPOConfig

from cosmo.errors import CosmoError
from cosmo.explore import EpisodeBrowser, EpisodeLog, QueueSliders


def flat(completions, **_):
    return [0.0] * len(completions)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return toy.trained(tmp_path_factory.mktemp("out"), prune_entropy=9, prune_arousal=0.6, max_steps=5)


def test_the_queue_and_the_prune_bin_are_tables_of_text(run):
    queue, pruned, counts = run.inspect.dream_queue(), run.inspect.pruned(), run.buffer.counts
    assert (len(queue), len(pruned)) == (counts["dream"], counts["pruned"]) and len(queue) and len(pruned)
    assert set(queue["prompt"]) | set(pruned["prompt"]) <= set(toy.prompts()["prompt"])
    assert not queue["text"].str.contains("a").any() and pruned["text"].str.contains("a").all()
    logged = run.inspect.episodes().set_index("number")
    assert len(logged) == 5 * 8 and logged["replays"].sum() == 5 * 3 * 8
    assert logged.loc[queue["number"]].equals(queue.set_index("number"))
    assert f"Replay acted: 15 night steps of the arm cosmocore replayed {5 * 3 * 8} rows" in run.inspect.summary()


def test_the_widgets_open_the_log_and_its_ratings_teach_the_next_run(run, tmp_path):
    folder, ratings = run.args.output_dir, tmp_path / "ratings.jsonl"
    log = EpisodeLog(folder)
    assert log.under(log.rules)["fate"].equals(log.episodes["fate"])
    assert QueueSliders(folder).summary["episodes"]["Dream Queue"] == run.buffer.counts["dream"]
    browser = EpisodeBrowser(folder, ratings)
    browser.outcome.value = "failed"
    shown = browser.matching().iloc[0]
    assert f">{shown.prompt}</pre>" in browser.detail.value and "the policy&#x27;s own" in browser.detail.value
    browser.buttons[0].click()
    (taught,) = toy.trained(tmp_path, extra={"ratings": ratings}).inspect.ratings().itertuples()
    assert (taught.prompt, taught.program) == (shown.prompt, shown.text) and taught.after > 2 * taught.before


@pytest.mark.parametrize("options", [{"steps_per_generation": 1}, {"steps_per_generation": 4}])
def test_each_episode_is_logged_once_however_often_trl_samples(tmp_path, options):
    run = toy.trained(tmp_path, config=GRPOConfig, max_steps=3, **options)
    assert list(run.inspect.episodes()["number"]) == list(range(run.buffer.offered))


def test_it_warns_once_while_it_trains_and_again_at_the_end(tmp_path, capsys):
    toy.trained(tmp_path, reward=flat, max_steps=12, max_completion_length=1, night_steps=1)
    during, _, summary = capsys.readouterr().err.partition("Replay did not act: none of the 96 replayed rows")
    for said, steps in ((during, 10), (summary, 12)):
        assert said.count("hit the token limit") == said.count("Dream Queue has been empty") == 1
        assert f"empty for {steps} steps. No kept episode's reward differs" in said


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"arm": "grpo"}, "Replay did not act: no night step"),
        ({"arm": "success", "reward": flat}, "Replay did not act: the arm success kept no episode"),
        ({"cringe_arousal": 1.0}, "surprising enough (cringe_arousal=1.0)"),
        ({"mask_truncated_completions": True, "max_completion_length": 1}, "hit the token limit"),
    ],
)
def test_the_summary_says_what_stood_in_the_way(tmp_path, capsys, options, said):
    toy.trained(tmp_path, max_steps=1, **options)
    assert said in capsys.readouterr().err


def test_an_output_that_a_stop_string_ends_is_not_cut_off(tmp_path):
    run = toy.trained(tmp_path, max_steps=1, max_completion_length=1, stop_strings=list("abcde"))
    assert "token limit" not in run.inspect.summary()


def test_it_can_be_turned_off_and_changes_no_result(run, tmp_path, capsys):
    options = {"prune_entropy": 9, "prune_arousal": 0.6, "max_steps": 5}
    quiet = toy.trained(tmp_path, episode_log=False, verbose=False, **options)
    assert torch.equal(toy.weights(quiet), toy.weights(run))
    assert not list(tmp_path.iterdir()) and not capsys.readouterr().err
    assert quiet.inspect.dream_queue().equals(run.inspect.dream_queue())
    with pytest.raises(CosmoError, match="episode_log=True"):
        quiet.inspect.pruned()


def test_a_log_that_is_still_being_written_opens_and_a_later_or_damaged_one_is_named(tmp_path):
    toy.trained(tmp_path, max_steps=2)
    (path,) = tmp_path.glob("_episodes/*")
    whole = path.read_bytes()
    path.write_bytes(whole[:-40])
    assert set(EpisodeLog(tmp_path).episodes["step"]) == {1}
    for content, message in ((gzip.compress(b'{"format": 2}\n'), "later release"), (whole + b"junk", "is damaged")):
        path.write_bytes(content)
        with pytest.raises(CosmoError, match=message):
            EpisodeLog(tmp_path)


def test_no_run_replaces_the_log_of_another(tmp_path):
    first = toy.trained(tmp_path, max_steps=2, save_strategy="steps", save_steps=1)
    whole = first.inspect.episodes()
    second = toy.trainer(tmp_path, max_steps=1, seed=1)
    assert second.inspect.episodes().empty
    second.train()
    assert first.inspect.episodes().equals(whole) and len(second.inspect.episodes()) == 8
    assert EpisodeLog(tmp_path / "_earlier" / "1").episodes.equals(whole) and len(EpisodeLog(tmp_path).episodes) == 8

    # The first run goes on from its middle, with its own steps so far. Then from its end, which sets nothing aside.
    for step in (1, 2):
        resumed = toy.trainer(tmp_path, max_steps=step + 1, save_strategy="steps", save_steps=1)
        resumed.train(resume_from_checkpoint=str(tmp_path / f"checkpoint-{step}"))
        episodes = resumed.inspect.episodes()
        assert list(episodes["number"]) == list(range(8 * step + 8)) and episodes["text"][:8].equals(whole["text"][:8])
    assert first.inspect.episodes().equals(whole) and len(second.inspect.episodes()) == 8
    assert len(list(tmp_path.glob("_earlier/*"))) == 2
