"""An assistant that writes small programs, and learns from being scolded or praised."""

import math
import tempfile
import textwrap
import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch

from cosmo.episode import Episode
from cosmo.errors import CosmoError, require
from cosmo.explore.assistant import memory, night, panel, writing
from cosmo.explore.assistant.answers import Answer, Change
from cosmo.explore.assistant.functions import about_function
from cosmo.explore.assistant.night import TINY_NIGHT, Night
from cosmo.explore.assistant.questions import Frame, Library, Question, about_miniworld, about_tables
from cosmo.grading.grader import Grader
from cosmo.model.activated import make_plain
from cosmo.tasks.miniworld.generator import PipelineTask

MOST_UNDOS = 20
MAX_REQUEST_CHARS = 10_000
_COLUMNS = ["request", "program", "as", "rating", "before", "now"]


@dataclass(frozen=True)
class _Before:
    """What undoing an action brings back."""

    action: str
    memory: memory.Memory
    weights: list[torch.Tensor] | None = None


class Assistant:
    """`model` is a causal model's Hub name or folder, a run's folder, or a saved assistant's.

    By default it is Mini-World's tiny policy. `settings` are those of `cosmo evaluate`, such as `seed`, `start`,
    `device` and `max_new_tokens`. docs/teaching.md has examples.
    """

    def __init__(self, model: str | Path | None = None, night: Night | None = None, **settings: Any) -> None:
        self.grader = Grader(settings.get("engine", "sail"), settings.get("python"), workers=1, allow_list=True)
        self.policy, self.memory = memory.open_policy(model, self.grader, settings)
        self.night = night or self.memory.night or (Night() if self.policy.settings.model else TINY_NIGHT)
        self.last: Answer | None = None
        self._undos: deque[_Before] = deque(maxlen=MOST_UNDOS)
        self._copies = tempfile.TemporaryDirectory(prefix="cosmo-tables-")
        self._lock = threading.RLock()  # JupyterLab may handle a button while a cell is still running

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        name = self.policy.settings.model or "the tiny policy"
        return f"Assistant on {name}. Dreams so far: {self.memory.dreams}. Ratings waiting: {len(self.memory.waiting)}."

    def close(self) -> None:
        """Stop the sandbox, and delete the copies of the user's tables."""
        self.grader.close()
        self._copies.cleanup()

    # Asking

    def ask(
        self,
        request: str | PipelineTask,
        tables: Mapping[str, Frame] | None = None,
        *,
        library: Library = "pyspark",
        expected: Frame | None = None,
        ordered: bool = False,
        function: str | None = None,
        repairs: int = 2,
    ) -> Answer:
        """For a pipeline over `tables`, for a `function` with that signature, or for a Mini-World task's pipeline.

        A pipeline's result is compared with `expected`, if that is given, and with `ordered` row by row.
        """
        if isinstance(request, PipelineTask):
            return self._answer(about_miniworld(request, self.policy), repairs)
        require(isinstance(request, str) and request.strip(), "The request must be some text.")
        require(len(request) <= MAX_REQUEST_CHARS, f"A request can have at most {MAX_REQUEST_CHARS:,} characters.")
        request = textwrap.dedent(request.replace("\r\n", "\n")).strip()
        if tables is None:
            require(expected is None, "`expected` is for a pipeline. Give a function its examples in the request.")
            return self._answer(about_function(request, function, self.policy), repairs)
        require(not function, "Ask for a pipeline over tables or for a function, not for both.")
        home = Path(self._copies.name)
        return self._answer(about_tables(request, tables, library, expected, ordered, self.policy, home), repairs)

    def ask_again(self, answer: Answer | None = None, repairs: int = 2) -> Answer:
        """The question of that answer, by default the last, on the tables as they were then."""
        return self._answer(self._chosen(answer).question, repairs)

    def _answer(self, question: Question, repairs: int) -> Answer:
        with self._lock:
            self.last = writing.answer(question, repairs, self.policy, self.grader)
            first = self.last.tries[0]
            same_question = [one for one in self.memory.rated if one.prompt_ids == first.episode.prompt_ids]
            first.changes = self._changes(same_question)
            for one in self.last.tries:
                one.show = partial(panel.show, self)
            return self.last

    # Rating

    def scold(self, answer: Answer | None = None, correction: str | None = None) -> None:
        """The next dream makes that answer, by default the last, less likely, and the `correction` more likely."""
        self._rate(self._chosen(answer), -1.0, correction)

    def praise(self, answer: Answer | None = None) -> None:
        """The next dream makes that answer, by default the last, more likely."""
        self._rate(self._chosen(answer), 1.0, None)

    def _chosen(self, answer: Answer | None) -> Answer:
        answer = self.last if answer is None else answer
        require(answer is not None, "There is no answer yet. Ask for something first.")
        if not isinstance(answer, Answer):
            raise CosmoError(f"Give an answer that `ask` returned, not {answer!r:.40}. A program goes in `correction`.")
        require(answer.question.prompter.tokenizer is self.policy.tokenizer, "That answer is another assistant's.")
        return answer

    def _rate(self, answer: Answer, rating: float, correction: str | None) -> None:
        with self._lock:
            own, first_prompt = answer.episode, answer.tries[0].episode.prompt_ids

            def rated(role: str, prompt: list[int], ids: list[int], program: str, rating: float) -> Episode:
                episode = night.rated(self.policy.model, prompt, ids, rating, step=self.memory.dreams + 1)
                episode.extra = {"request": answer.question.request, "program": program, "as": role}
                return episode

            # A repair is rated as a first try too, so that asking again shows the lesson.
            new = [rated("first try", first_prompt, own.completion_ids, answer.program, rating)]
            if answer.failed_tries:
                new.append(rated("repair", own.prompt_ids, own.completion_ids, answer.program, rating))
            if correction is not None:
                ids, program = writing.correction(answer, correction, self.policy, self.grader)
                new[0].partner = rated("first try", first_prompt, ids, program, 1.0)
            self._undos.append(_Before("praise" if rating > 0 else "scolding", self.memory.model_copy()))
            self.memory.add(new)

    # Dreaming

    def dream(self) -> pd.DataFrame:
        """Learn from the ratings. Returns `changes` for the newest. If it is interrupted, nothing has changed."""
        with self._lock:
            require(self.memory.rated, "There is nothing to dream of. Scold or praise an answer first.")
            make_plain(self.policy.model)
            self.memory.anchors = self.memory.anchors or writing.anchors(self.policy, self.night.anchors)
            weights = [weight.detach().to("cpu", copy=True) for weight in night.trainable(self.policy.model)]
            before = _Before("dream", self.memory.model_copy(), weights)
            try:
                self._learn()
            except BaseException:
                self._restore(before)
                raise
            self._undos.append(before)
            self.memory.dreams += 1
            newest = [episode for episode in self.memory.rated if episode.step == self.memory.rated[-1].step]
            return pd.DataFrame(self._changes(newest), columns=_COLUMNS)

    def _learn(self) -> None:
        seed = [self.policy.settings.seed, self.memory.dreams]
        night.dream(self.policy.model, self.memory.rated, self.memory.anchors, self.night, seed)

    def changes(self) -> pd.DataFrame:
        """Each rated program, with its probability when it was rated and now."""
        with self._lock:
            return pd.DataFrame(self._changes(self.memory.rated), columns=_COLUMNS)

    def _changes(self, episodes: list[Episode]) -> list[Change]:
        rows = []
        for episode in episodes:
            verb = "praised" if episode.advantage > 0 else "scolded"
            for rating, one in ((verb, episode), ("correction", episode.partner)):
                if one:
                    before, now = math.exp(sum(one.logps)), night.probability(self.policy.model, one)
                    rows.append(
                        Change(one.extra["request"], one.extra["program"], one.extra["as"], rating, before, now)
                    )
        return rows

    # Undoing and saving

    def undo(self) -> str:
        """Take back the latest dream, scolding or praise, and say which it was."""
        with self._lock:
            require(self._undos, "There is nothing to undo.")
            before = self._undos.pop()
            self._restore(before)
            return f"The last {before.action} is undone."

    @torch.no_grad()
    def _restore(self, before: _Before) -> None:
        self.memory = before.memory
        if before.weights:
            for weight, old in zip(night.trainable(self.policy.model), before.weights, strict=True):
                weight.copy_(old)

    def save(self, folder: str | Path) -> None:
        """`Assistant(folder)` carries on from here. The tables, and what could be undone, are not kept."""
        with self._lock:
            self.memory.night = self.night
            memory.write(self.memory, self.policy, Path(folder).expanduser())
