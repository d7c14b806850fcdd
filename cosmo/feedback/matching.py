"""Finding the prompt that each rating is about, and keeping held-out tasks out of training."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from cosmo.episode import Prompt, Row
from cosmo.errors import require
from cosmo.store.ratings import Rated, is_rating, read_rated, task_id_of

#: A ratings file, or rows that each have a `prompt`, a `completion` and a `rating`.
RatingsLike: TypeAlias = str | PathLike[str] | pd.DataFrame | Iterable[Mapping[str, Any] | Rated]
Datasets: TypeAlias = Iterable[Row] | dict[str, Iterable[Row]] | None
HELD_OUT = "the task is held out, so it must never be trained on"
UNKNOWN = "there is no such training task"
AMBIGUOUS = "several prompts share the task_id; give each its own, or drop that column"


def match(ratings: RatingsLike | None, train_dataset: Iterable[Row], eval_dataset: Datasets) -> list[Rated]:
    """Each rating, with its prompt or with the reason why it is left out."""
    if ratings is None:
        return []
    if isinstance(ratings, str | PathLike):
        require(
            isinstance(train_dataset, Sized),
            "A streamed dataset cannot be searched for a file's tasks. Give ratings as rows, with their prompts.",
        )
        return _by_task_id(read_rated(Path(ratings).expanduser()), train_dataset, eval_dataset)
    require(isinstance(ratings, Iterable), f"ratings must be a file's path, or rows, not {ratings!r}")
    rows: Iterable[Any] = ratings.to_dict("records") if isinstance(ratings, pd.DataFrame) else ratings
    given = [_checked(row, number) for number, row in enumerate(rows)]
    unseen = {_prompt_key(row["prompt"]) for row in _rows(eval_dataset)}
    if unseen:  # a script may evaluate on its training prompts
        unseen -= {_prompt_key(row["prompt"]) for row in _rows(train_dataset)}
    return [replace(one, left_out=HELD_OUT) if _prompt_key(one.prompt) in unseen else one for one in given]


def _rows(data: Datasets) -> Iterator[Row]:
    """Of a dataset, or a dict of them. A streamed one may have no end, so it gives none."""
    for dataset in data.values() if isinstance(data, dict) else [data]:
        if dataset is not None and hasattr(dataset, "__len__"):
            yield from dataset


def _prompt_key(prompt: object) -> str:
    return json.dumps(prompt, sort_keys=True, default=str)


def _by_task_id(rated: list[Rated], train_dataset: Iterable[Row], eval_dataset: Datasets) -> list[Rated]:
    wanted, unseen = {one.task_id for one in rated}, {task_id_of(row) for row in _rows(eval_dataset)}
    prompts: dict[str, dict[str, Prompt]] = defaultdict(dict)  # each task's different prompts
    for row in train_dataset:
        task_id = task_id_of(row)
        if task_id in wanted:
            prompts[task_id][_prompt_key(row["prompt"])] = row["prompt"]

    def matched(one: Rated) -> Rated:
        found = list(prompts[one.task_id].values())
        if not found:
            return replace(one, left_out=HELD_OUT if one.task_id in unseen else UNKNOWN)
        return replace(one, prompt=found[0]) if len(found) == 1 else replace(one, left_out=AMBIGUOUS)

    return [matched(one) for one in rated]


def _checked(row: Any, number: int) -> Rated:
    if isinstance(row, Rated):
        return row
    where = f"ratings[{number}]"
    require(
        isinstance(row, Mapping) and {"prompt", "completion", "rating"} <= row.keys(),
        f"{where} must be a dict with the keys 'prompt', 'completion' and 'rating'",
    )
    prompt, completion, rating = row["prompt"], row["completion"], row["rating"]
    if isinstance(completion, list) and len(completion) == 1 and isinstance(completion[0], Mapping):
        completion = completion[0].get("content")  # as TRL gives a chat model's reply to a reward function
    require(isinstance(prompt, str | list) and prompt, f"{where}: 'prompt' must be text or messages, not {prompt!r}")
    require(isinstance(completion, str), f"{where}: 'completion' must be text or one message, not {completion!r}")
    require(is_rating(rating), f"{where}: 'rating' must be a number from -1 to 1, not {rating!r}")
    return Rated(task_id_of(dict(row)), completion, float(rating), prompt)
