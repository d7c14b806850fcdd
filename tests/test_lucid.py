"""The kit's own arm, through real `train()`."""

import math
from collections import defaultdict
from functools import cache

import pytest
import torch
import toy
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from toy import Recorder

from cosmo.lucid.memory import Memory
from cosmo.model.forks import RUNNERS_UP, Forks

ANSWERS = {"a": "a", "bb": "b", "cab": "no pass", "dddd": "d", "eb": "no pass", "fedcb": "f"}


def starts_right(prompts, completions, log_extra, **_):
    passed = [text.startswith(ANSWERS[prompt]) for prompt, text in zip(prompts, completions, strict=True)]
    log_extra("repair_prompt", ["" if ok else f"{prompt}ff" for prompt, ok in zip(prompts, passed, strict=True)])
    return list(map(float, passed))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    @cache
    def run(arm, fast=True):
        options = {"arm": arm, "fast_paths": fast, "max_steps": 15, "night_steps": 1}
        return Recorder(toy.trainer(tmp_path_factory.mktemp(arm), reward=starts_right, **options))

    return run


def by_prompt(episodes):
    grouped = defaultdict(list)
    for episode in episodes:
        grouped[toy.tokenizer().decode(episode.prompt_ids)].append(episode)
    return grouped


def repeats(episodes):
    """Programs that had already failed at an earlier visit, while their task was unsolved."""
    count = 0
    for own in by_prompt(episodes).values():
        solved = min((episode.step for episode in own if episode.succeeded), default=math.inf)
        for episode in own:
            earlier = [other.completion_ids for other in own if other.step < episode.step <= solved]
            count += episode.completion_ids in earlier
    return count


@pytest.mark.parametrize("fast", [True, False])
def test_no_searched_program_repeats_a_known_failure(recorded, fast):
    searching = (recorded("lucid") if fast else recorded("lucid", fast=False)).episodes
    searched = [episode for episode in searching if episode.branched]  # these short programs run out of forks
    assert len(searching) == 15 * 8 and len(searched) > 60 and repeats(searched) == 0
    for own in by_prompt(searching).values():  # a first visit has the greedy program and three of its forks
        assert len({tuple(episode.completion_ids) for episode in own[:4] if episode.branched}) == 4
    assert repeats(recorded("lucid-no-search").episodes) > 0


def test_solved_tasks_give_their_turns_to_unsolved_ones(recorded):
    def unsolvable_share(arm):
        counts = {prompt: len(own) for prompt, own in by_prompt(recorded(arm).episodes).items()}
        return (counts["cab"] + counts["eb"]) / sum(counts.values())

    assert unsolvable_share("lucid-no-focus") == 1 / 3
    assert unsolvable_share("lucid") > 0.5


def test_the_nights_rehearse_its_own_passes_and_nothing_else(recorded):
    run = recorded("lucid")
    passes = {
        (prompt, tuple(e.completion_ids)) for prompt, own in by_prompt(run.episodes).items() for e in own if e.succeeded
    }
    nights = by_prompt(run.nights)
    for prompt, rows in nights.items():
        assert all((prompt.removesuffix("ff"), tuple(row.completion_ids)) in passes for row in rows)
        assert {row.replay_advantage for row in rows} == {1}
    assert {prompt for prompt in nights if prompt in ANSWERS} == {prompt for prompt, _ in passes} != set()
    assert any(prompt.endswith("ff") for prompt in nights)
    assert set(by_prompt(recorded("lucid-no-repairs").nights)) <= set(ANSWERS)


def test_a_repair_that_passes_is_rehearsed_as_the_first_answer(tmp_path):
    def only_repairs_pass(is_repair, **_):
        return list(map(float, is_repair))

    rows = {"prompt": ["ab", "abff"], "task_id": ["t", "t"], "is_repair": [False, True]}
    options = {"dataset": Dataset.from_dict(rows), "reward": only_repairs_pass, "reward_range": [0, 1]}
    run = Recorder(toy.trainer(tmp_path, arm="lucid", **options))
    fixes = [episode.completion_ids for episode in by_prompt(run.episodes)["abff"]]
    first_answers = by_prompt(run.nights)["ab"]
    assert first_answers and all(row.completion_ids in fixes for row in first_answers)


def test_with_a_graded_reward_it_rehearses_the_best_answer_so_far(tmp_path):
    def reward(completions, **_):
        return [float(sum(map(ord, text))) for text in completions]

    run = Recorder(toy.trainer(tmp_path, arm="lucid", reward=reward, dataset=toy.prompts("a", "b"), night_steps=1))
    for prompt, own in by_prompt(run.episodes).items():
        best = max(own, key=lambda episode: episode.raw_reward)
        assert run.trainer.memory.cases[prompt].fix == best.completion_ids
    assert any(case.fix_number >= 8 for case in run.trainer.memory.cases.values())


def test_a_search_that_could_not_follow_the_sampler_is_refused(tmp_path):
    with pytest.raises(ValueError, match="lucid-no-search"):
        toy.trainer(tmp_path, arm="lucid", top_k=3)


@given(st.integers(0, 10**6), st.integers(0, 4))
def test_the_untaken_forks_lead_to_new_programs_with_the_likeliest_beginning_first(seed, known):
    logps = torch.randn(3, 4, generator=torch.Generator().manual_seed(seed)).log_softmax(-1)  # at each of three places

    def write(forks):
        return [forks.next_token(logps[place], place) for place in range(3)]

    def beginning(program):
        fork = next(place for place in range(3) if program[place] != greedy[place])
        return sum(logps[place, program[place]].item() for place in range(fork + 1))

    greedy = write(first := Forks())
    every = [write(fork) for fork in first.untaken([greedy])]
    assert len({tuple(program) for program in [greedy, *every]}) == 1 + 3 * RUNNERS_UP
    assert every == sorted(every, key=beginning, reverse=True)
    assert [write(fork) for fork in first.untaken([greedy, *every[:known]])] == every[known:]


def test_a_memory_that_holds_log_probabilities_opens_with_its_failures():
    memory = Memory()
    memory.load_state_dict({"t": {"prompt_ids": [3], "failures": [[[5, 6], [-0.1, -0.2]], [[7], [-1.0]]]}})
    assert memory.cases["t"].failed == [[5, 6], [7]]
