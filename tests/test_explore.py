"""The widgets and the ratings, on a real run."""

import json
import shutil
from dataclasses import replace

import pytest

from cosmo.errors import CosmoError
from cosmo.explore import EpisodeBrowser, EpisodeLog, QueueSliders
from cosmo.explore.still import still
from cosmo.run.settings import Run
from cosmo.run.train import train
from cosmo.store.files import write_jsonl
from cosmo.store.ratings import rate, read_ratings
from cosmo.study.results import read_episodes

SIZES = {"task_count": 4, "steps": 3, "prompts_per_step": 8, "micro_batch": 32, "max_new_tokens": 40, "repairs": 0}
RUN = Run(benchmark="miniworld", max_level=1, learning_rate=1e-9, **SIZES)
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


def test_a_rating_can_be_changed_and_taken_back(tmp_path):
    path = tmp_path / "ratings.jsonl"
    path.write_text('[{"format": 1.0, "task_id": "a", "program": "x", "rating": 0.5, "note": "mine"}]', "utf-16")
    rate(path, "b", "y\r\nz", 1)
    assert rate(path, "b", "y\nz\n", -1) == {("a", "x"): 0.5, ("b", "y\nz"): -1}
    assert rate(path, "b", "y\nz", None) == {("a", "x"): 0.5} and json.loads(path.read_text())["note"] == "mine"


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "later release"), ({"rating": 5}, "from -1 to 1"), ({"program": None}, "'program' is missing")],
)
def test_a_bad_file_of_ratings_is_named_and_left_alone(tmp_path, change, message):
    path, line = tmp_path / "ratings.jsonl", {"format": 1, "task_id": "a", "program": "x", "rating": 1}
    write_jsonl(path, [line, line | change])
    for use in (lambda: read_ratings(path), lambda: rate(path, "b", "y", 1)):
        with pytest.raises(CosmoError, match=f"line 2: .*{message}"):
            use()
    assert len(path.read_text().splitlines()) == 2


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
