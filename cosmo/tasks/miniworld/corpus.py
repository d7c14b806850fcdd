"""What the tiny policy reads: its prompts, its warm-up examples and its tokenizer."""

import random
import re
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from cosmo.outcomes import OUTCOMES, Failure
from cosmo.tasks.miniworld import drift
from cosmo.tasks.miniworld.generator import Pipeline, draw_pipeline

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

HABIT_RATE = 0.7  # how often the misled corpus has a step's systematic bug, where it has one
REPAIR_SHARE = 0.2
MAX_SHOWN_CHARS = 400
_CAUSES = ("wrong columns", "wrong rows", "wrong order")
# A quoted name, a call with its bracket, a word, or a sign. Joined end to end, the pieces give the text back.
_PIECE = r'"\w+"|\.?[A-Za-z_][\w.]*\(| ?\w+| [-+*<>=!]+ |, |[\s\S]'


Example = tuple[Pipeline, Failure | None, str]  # a pipeline, the failure to repair if any, and the program to write


def tiny_prompt(request: str, failure: Failure | None = None, names_columns: bool = False) -> str:
    """The engines word their errors differently, so each is cut to its kind, or to the column that it misses."""
    if not failure:
        return f"{request}\n"
    cause = failure.error if failure.error in _CAUSES else failure.outcome
    if names_columns and drift.missing_column(failure.error):
        cause = f'missing "{drift.missing_column(failure.error)}"'
    return f"{failure.code[:MAX_SHOWN_CHARS]}\nfailed: {cause}\n{request}\n"


def examples(seed: int, max_level: int = 3, misled: bool = False, habit_rate: float = HABIT_RATE) -> Iterator[Example]:
    """Endless, and from the training split alone."""
    rng = random.Random(f"corpus/{seed}")
    while True:
        pipeline = draw_pipeline("train", rng.randint(1, max_level), rng)
        steps = [
            step.habit if misled and step.habit and rng.random() < habit_rate else step.operation.code
            for step in pipeline.steps
        ]
        yield pipeline, _planted_bug(pipeline, rng) if rng.random() < REPAIR_SHARE else None, pipeline.source(steps)


def with_drift(drawn: Iterator[Example], share: float, seed: int) -> Iterator[Example]:
    """In this share of the examples, the right program of old has failed for want of a column that was renamed."""
    rng = random.Random(f"drift/{seed}")
    for pipeline, failure, program in drawn:
        columns = drift.can_drift(pipeline)
        if columns and rng.random() < share:
            column = rng.choice(columns)
            stale = Failure("", program, "undefined_name", f"`{column}` cannot be resolved")
            yield pipeline, stale, drift.updated(program, column)
        else:
            yield pipeline, failure, program


def _planted_bug(pipeline: Pipeline, rng: random.Random) -> Failure:
    """It is not run: the error shown is the usual one for that kind of bug."""
    right, miss, kind = pipeline.reference, rng.choice(list(pipeline.near_misses())), rng.random()
    if kind < 0.15:
        return Failure("", right[:-1], "syntax_error", "SyntaxError: '(' was never closed")
    names = re.findall(r'F\.\w+\(("\w+")', right)
    if kind < 0.35 and names:
        wrong = right.replace(rng.choice(names), '"name"', 1)
        return Failure("", wrong, "undefined_name", "AnalysisException: cannot resolve attribute")
    lost = [step.code for step in pipeline.operations if step not in miss]
    reshaped = len(miss) < len(pipeline.steps) and lost[0].startswith((".withColumn", ".groupBy", ".select", ".join"))
    cause = "wrong columns" if reshaped else "wrong rows"
    return Failure("", pipeline.source([step.code for step in miss]), "wrong_answer", cause)


def make_tokenizer(drifts: bool = False) -> "PreTrainedTokenizerBase":
    """Word-level, over all that the generator can say. Any other word is <unk>."""
    from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    texts = [f" {name}" for name in (*OUTCOMES, *_CAUSES)]
    if drifts:
        texts += [f' "{name}"' for name in drift.RENAMED.values()]
    for pipeline, failure, program in islice(examples(seed=0, misled=True), 2500):
        texts += [tiny_prompt(pipeline.request, failure), program, pipeline.reference]
    words = ["<pad>", "<eos>", "<unk>", *sorted({piece for text in texts for piece in re.findall(_PIECE, text)})]
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_PIECE), "isolated")
    tokenizer.decoder = decoders.Fuse()
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token="<pad>",
        eos_token="<eos>",
        unk_token="<unk>",
        padding_side="left",
        model_input_names=["input_ids", "attention_mask"],
    )
