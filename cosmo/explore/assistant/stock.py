"""Stock requests, whose answers a dream should leave as they were."""

from itertools import islice

from cosmo.episode import Episode
from cosmo.explore.assistant.functions import about_function
from cosmo.model import sampler
from cosmo.run.policy import Policy
from cosmo.tasks.miniworld import corpus
from cosmo.tasks.miniworld.world import MiniWorld, PipelinePrompter

NEW_TOKENS = 48  # an anchor need not be a whole program
_FUNCTIONS = {
    "count_words(text)": "Return how many words the text has.",
    "largest(numbers)": "Return the largest of the numbers.",
    "read_lines(path)": "Return the lines of a text file.",
    "invert(mapping)": "Return a dictionary from the values to the keys.",
}


def anchors(policy: Policy, count: int) -> list[Episode]:
    """The policy's own answers, right or wrong. None is graded, so they teach it nothing new."""
    functions = list(_FUNCTIONS.items())[: count // 2] if policy.settings.model else []
    prompts = [about_function(words, signature, policy).prompt() for signature, words in functions]
    prompter, seed = MiniWorld.prompter(policy.settings, policy.tokenizer), policy.settings.seed
    assert isinstance(prompter, PipelinePrompter)
    for pipeline, failure, _ in islice(corpus.examples(seed), count - len(prompts)):  # of the training split alone
        prompts.append(prompter.pipeline_prompt(pipeline, failure))
    written = sampler.sample(policy.model, policy.tokenizer, prompts, NEW_TOKENS, 1.0, ["\n```"], seed)
    return [
        Episode(policy.tokenizer(prompt)["input_ids"], one.ids, one.logps, advantage=0.0, reward=0.0, td=0.0)
        for prompt, one in zip(prompts, written, strict=True)
    ]
