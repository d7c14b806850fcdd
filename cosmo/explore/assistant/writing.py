"""Between programs and the policy's tokens: its tries and repairs, its anchors, and a person's corrections."""

import math
import textwrap
from collections.abc import Collection
from itertools import islice

from cosmo.episode import Episode
from cosmo.errors import require
from cosmo.explore.assistant.answers import Answer
from cosmo.explore.assistant.functions import about_function, function_task
from cosmo.explore.assistant.questions import Question
from cosmo.explore.assistant.tiny import unknown_words
from cosmo.grading.extract import syntax_error
from cosmo.grading.grader import Grader
from cosmo.model import sampler
from cosmo.model.forks import Forks
from cosmo.run.policy import Policy
from cosmo.tasks.miniworld import corpus
from cosmo.tasks.miniworld.world import MiniWorld, PipelinePrompter

MOST_REPAIRS = 20
SECOND_THOUGHTS = 5  # the most programs written in search of one, of which the first is usually the scolded one
ANCHOR_TOKENS = 48  # an anchor need not be a whole program
_STOCK_FUNCTIONS = {
    "count_words(text)": "Return how many words the text has.",
    "largest(numbers)": "Return the largest of the numbers.",
    "read_lines(path)": "Return the lines of a text file.",
    "invert(mapping)": "Return a dictionary from the values to the keys.",
}


def answer(question: Question, repairs: int, policy: Policy, grader: Grader) -> Answer:
    """The repair loop. Each try is the likeliest program that is left, and is told the error of the one before."""
    require(repairs in range(MOST_REPAIRS + 1), f"repairs must be from 0 to {MOST_REPAIRS}, not {repairs!r}")
    require(_fits(question.prompt(), policy), "The request is too long for this model. Shorten it.")
    forks = Forks()
    latest = _try(question, None, forks, policy, grader)
    while latest.outcome not in ("passed", "ran", "unscored") and len(latest.failed_tries) < repairs:
        if not _fits(question.prompt(latest.failure), policy):
            latest.notes.append("There is no repair, since its prompt would be too long for the model.")
            break
        latest = _try(question, latest, forks, policy, grader)
    return latest


def second_thought(scolded: Answer, barred: Collection[str], policy: Policy, grader: Grader) -> Answer | None:
    """The likeliest program that is not `barred`, does not fail and gives another result, if a few tries find one."""
    forks = Forks()
    for _ in range(SECOND_THOUGHTS):
        other = _try(scolded.question, None, forks, policy, grader)
        is_same = other.ran.columns and (other.ran.columns, other.ran.rows) == (scolded.ran.columns, scolded.ran.rows)
        if other.ran.verdict.passed and not is_same and other.program not in barred:
            return other
    return None


def _try(question: Question, failed: Answer | None, forks: Forks, policy: Policy, grader: Grader) -> Answer:
    prompt, before = question.prompt(failed.failure if failed else None), failed.tries if failed else []
    most, stops = policy.settings.max_new_tokens, question.prompter.stop_strings
    [written] = sampler.sample(policy.model, policy.tokenizer, [prompt], most, 0.0, stops, forks=[forks])
    episode = Episode(policy.tokenizer(prompt)["input_ids"], written.ids, written.logps, 0.0, 0.0, 0.0)
    notes = [f"It was cut off at max_new_tokens, which is {most}."] if len(written.ids) >= most else []
    return Answer(question, episode, question.run(question.prompter.text(written.ids), grader), before, notes)


def anchors(policy: Policy, count: int) -> list[Episode]:
    """The policy's own answers to stock requests, right or wrong. None is graded, so they teach it nothing new."""
    functions = list(_STOCK_FUNCTIONS.items())[: count // 2] if policy.settings.model else []
    prompts = [about_function(words, function_task(words, name), policy).prompt() for name, words in functions]
    prompter, seed = MiniWorld.prompter(policy.settings, policy.tokenizer), policy.settings.seed
    assert isinstance(prompter, PipelinePrompter)
    for pipeline, failure, _ in islice(corpus.examples(seed), count - len(prompts)):  # of the training split alone
        prompts.append(prompter.pipeline_prompt(pipeline, failure))
    written = sampler.sample(policy.model, policy.tokenizer, prompts, ANCHOR_TOKENS, 1.0, ["\n```"], seed)
    return [
        Episode(policy.tokenizer(prompt)["input_ids"], one.ids, one.logps, advantage=0.0, reward=0.0, td=0.0)
        for prompt, one in zip(prompts, written, strict=True)
    ]


def correction(of: Answer, source: str, policy: Policy, grader: Grader) -> tuple[list[int], str]:
    """Its tokens, and its program. One that the policy could not write, or that fails, is refused."""
    question, prompter = of.question, of.question.prompter
    require(isinstance(source, str) and source.strip(), "The correction must be a program, as text.")
    source = textwrap.dedent(source.replace("\r\n", "\n")).strip()
    require(not syntax_error(source), f"The correction does not parse: {syntax_error(source)}")
    text = question.completion(source)
    unknown = "" if policy.settings.model else unknown_words([text], policy.tokenizer)
    require(not unknown, f"The tiny policy has no word for {unknown}. Write one statement, in its words.")
    kept = prompter.cut(text)
    require(kept == text, f"This model ends its answers at {text[len(kept) :][:20]!r}, so leave that out.")
    [ids], most = prompter.answers([text]), policy.settings.max_new_tokens
    require(len(ids) <= most, f"The correction has {len(ids)} tokens, and max_new_tokens is {most}.")
    ran = question.run(text, grader)
    require(ran.program != of.program, "The correction is the very program that is being scolded.")
    require(ran.verdict.passed, f"The correction fails ({ran.verdict.error}), so nothing was rated.")
    return ids, ran.program


def _fits(prompt: str, policy: Policy) -> bool:
    room = getattr(policy.model.config, "max_position_embeddings", None) or math.inf
    return len(policy.tokenizer(prompt)["input_ids"]) + policy.settings.max_new_tokens <= room
