"""What the tiny policy can read and write. Its vocabulary is a few hundred whole words, about three tables."""

import ast
import re
from collections.abc import Iterable
from dataclasses import replace

from transformers import PreTrainedTokenizerBase

from cosmo.outcomes import Failure
from cosmo.tasks.miniworld.corpus import tiny_prompt
from cosmo.tasks.miniworld.tables import DOMAINS
from cosmo.tasks.miniworld.world import TinyPrompter
from cosmo.tasks.table_task import TableTask

_QUOTED = re.compile(r"""("[^"]*")|'(\w+)'""")  # the first kind is skipped, with any single quotes inside it


class RequestAlone(TinyPrompter):
    """The tiny policy is never told the tables, and knows a wrong result only by its kind."""

    def prompt(self, task: TableTask, failure: Failure | None = None) -> str:  # type: ignore[override]
        if failure and failure.outcome == "wrong_answer":
            failure = replace(failure, error=failure.error.partition(":")[0])
        return tiny_prompt(task.request, failure, names_columns=self.settings.start == "drift")


def obstacle(task: TableTask, tokenizer: PreTrainedTokenizerBase) -> str:
    """Why the tiny policy cannot take this task, or '' if it can. It would answer anyway, with words that it knows."""
    if task.library != "pyspark":
        return f"cannot write {task.library}"
    known = {name for domain in DOMAINS for name in domain.schemas}
    if strange := [name for name in task.tables if name not in known]:
        return f"knows no table named {strange[0]}"
    columns = [f'"{column}"' for table in task.tables.values() for column in table.columns]
    if unknown := unknown_words([task.request, *columns], tokenizer):
        return f"cannot read {unknown}"
    starts = [f"From {domain.table}, " for domain in DOMAINS if domain.table in task.tables]
    return "" if task.request.startswith(tuple(starts)) else "reads only requests that begin with From and the table"


def unknown_words(texts: Iterable[str], tokenizer: PreTrainedTokenizerBase) -> str:
    """The first few, for a message."""
    words = []
    for text in texts:
        tokens = tokenizer(text, return_offsets_mapping=True)
        spans = zip(tokens["input_ids"], tokens["offset_mapping"], strict=True)
        words += [text[start:end].strip(' "') for token, (start, end) in spans if token == tokenizer.unk_token_id]
    return ", ".join(map(repr, list(dict.fromkeys(words))[:8]))


def respelled(program: str) -> str:
    """As Mini-World's programs are written: with no imports or comments, the usual spaces, and double quotes."""
    statements = [node for node in ast.parse(program).body if not isinstance(node, ast.Import | ast.ImportFrom)]
    return _QUOTED.sub(lambda found: found[1] or f'"{found[2]}"', "\n".join(map(ast.unparse, statements)))
