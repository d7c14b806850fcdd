"""The widgets and the ratings, on a real run."""

import shutil
from dataclasses import replace

import examples
import pytest

from cosmo.errors import CosmoError
from cosmo.explore import EpisodeBrowser, EpisodeLog, QueueSliders
from cosmo.explore.still import still
from cosmo.run.settings import Run
from cosmo.run.starts import READY_MADE
from cosmo.run.train import train
from cosmo.store.files import write_jsonl
from cosmo.study.results import read_episodes

SIZES = {"task_count": 4, "steps": 3, "prompts_per_step": 8, "micro_batch": 32, "max_new_tokens": 40, "repairs": 0}
RUN = Run(
    benchmark="miniworld",
    start="undertrained",
    weights=next(READY_MADE.glob("undertrained-*")),
    max_level=1,
    learning_rate=1e-9,
    **SIZES,
)
HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def run(grader, tmp_path_factory):
    return train(RUN, tmp_path_factory.mktemp("explore"), grader)


def test_the_browser_filters_and_shows_the_fix(run, tmp_path):
    browser, episodes = EpisodeBrowser(run.parent.parent, tmp_path / "ratings.jsonl"), read_episodes(run)
    browser.valence.value, browser.arousal.value = (-1, -0.5), (0.7, 1)
    assert set(browser.matching().index) == set(episodes.query("fate == 'dream'").index) != set()
    assert "<ins" in browser.detail.value and "the policy&#x27;s own" in browser.detail.value
    browser.outcome.value = "passed"
    assert "No episode" in browser.detail.value and browser.buttons[0].disabled
    browser.valence.value, browser.arousal.value, browser.steps.value = (-1, 1), (0, 1), (2, 2)
    assert len(browser.listed.options) == len(episodes.query("step == 2 and outcome == 'passed'")) > 0


def test_every_outcome_on_offer_finds_its_episodes_in_the_published_study(tmp_path):
    browser = EpisodeBrowser(None, tmp_path / "ratings.jsonl")
    outcomes = browser.episode_log.episodes["outcome"]
    wanted = {"any": len(outcomes), "failed": sum(outcomes != "passed"), **outcomes.value_counts()}
    assert set(browser.outcome.options) == set(wanted) and 0 < wanted["failed"] < wanted["any"]
    for choice, count in wanted.items():
        browser.outcome.value = choice
        assert browser.count.value.startswith(f"{count:,} of {len(outcomes):,} episodes")


def test_a_released_log_opens(data, tmp_path):
    folder = data / "released" / "05303a0" / "log"
    assert EpisodeBrowser(folder, tmp_path / "ratings.jsonl").count.value == "48 of 48 episodes"
    assert QueueSliders(folder).summary["episodes"].sum() == 48


def test_programs_and_errors_stay_text(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    hostile = read_episodes(run).assign(text=HOSTILE, error=HOSTILE, outcome="wrong_answer")
    write_jsonl(copy / "episodes.jsonl.gz", hostile.to_dict("records"))
    browser = EpisodeBrowser(copy, tmp_path / "ratings.jsonl")
    for shown in (browser.detail.value, still(browser)):
        assert shown.count("&lt;") >= 3 and "<img" not in shown


def test_ratings_from_the_browser_change_what_a_run_replays(run, grader, tmp_path):
    browser = EpisodeBrowser(run, tmp_path / "ratings.jsonl")
    browser.fate.value = "dream"
    for index in range(len(browser.listed.options)):
        browser.listed.index = index
        browser.buttons[0].click()
    rerun = train(replace(RUN, ratings=tmp_path / "ratings.jsonl"), tmp_path, grader)
    before, after = (read_episodes(folder).loc[browser.matching().index] for folder in (run, rerun))
    assert rerun.name != run.name and before["text"].equals(after["text"])
    assert set(after["valence"]) == {1} and set(after["fate"]) == {"kept"}
    assert after["replays"].sum() < 0.7 * before["replays"].sum()


def test_rated_episodes_are_marked_counted_and_found_by_a_new_browser(run, tmp_path):
    first = EpisodeBrowser(run, tmp_path / "ratings.jsonl")
    first.rated.value, rated = "not rated", []
    for button in first.buttons[:2]:  # up, then down on the episode that takes its place
        rated.append(first.episode_log.episodes.loc[first.listed.value, ["task_id", "text"]].tolist())
        button.click()
    browser = EpisodeBrowser(run, tmp_path / "ratings.jsonl")
    assert "2 (1 up, 1 down)" in browser.saved.value
    for choice, mark, program in zip(("rated up", "rated down"), ("[rated +1]", "[rated -1]"), rated, strict=True):
        browser.rated.value = choice
        assert browser.matching()[["task_id", "text"]].drop_duplicates().to_numpy().tolist() == [program]
        assert all(line.startswith(mark) for line, _ in browser.listed.options)
    browser.buttons[2].click()
    assert "1 (1 up, 0 down)" in browser.saved.value and "No episode" in browser.detail.value


def test_the_manuals_rating_is_read(run, tmp_path):
    (tmp_path / "ratings.jsonl").write_text(examples.block("docs/teaching.md", "json", "rating"))
    assert "1 (0 up, 1 down)" in EpisodeBrowser(run, tmp_path / "ratings.jsonl").saved.value


def test_the_sliders_begin_at_the_runs_own_fates_and_move_the_queue(run):
    log = EpisodeLog(run)
    assert log.under(log.rules)["fate"].equals(log.episodes["fate"])
    sliders = QueueSliders(run)
    before, picture = sliders.summary, sliders.picture.value
    sliders.sliders["replay_factor"].value = 1
    assert sliders.summary["draws"]["Dream Queue"] < before["draws"]["Dream Queue"]
    assert sliders.summary["draws"].sum() == pytest.approx(1) and sliders.picture.value != picture
    sliders.sliders["cringe_arousal"].value = 1
    assert sliders.summary["episodes"]["Dream Queue"] == 0


def test_a_folder_with_no_log_is_named(tmp_path):
    with pytest.raises(CosmoError, match="no finished run"):
        EpisodeBrowser(tmp_path)
