"""An assistant that writes small programs, and learns from being scolded or praised."""

import shutil
import tempfile
import textwrap
import threading
from collections import deque
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

import pandas as pd

from cosmo.errors import CosmoError, require
from cosmo.explore.assistant import memory, panel, tiny, writing
from cosmo.explore.assistant.answers import Answer
from cosmo.explore.assistant.functions import about_function, function_task
from cosmo.explore.assistant.night import Night
from cosmo.explore.assistant.pupil import Pupil, Snapshot
from cosmo.explore.assistant.questions import Frame, Library, Question, about_miniworld, about_tables, table_task
from cosmo.grading.grader import Grader
from cosmo.run.policy import Policy
from cosmo.tasks.miniworld.generator import PipelineTask
from cosmo.tasks.policies import DEFAULT_MODEL

MOST_UNDOS = 20
MAX_REQUEST_CHARS = 10_000
READER = "pretrained"  # in a saved assistant, the folder of the model that takes what the tiny policy cannot read
_FOR_READER = ("seed", "device", "dtype", "max_new_tokens")  # the settings that are not about one model
_COLUMNS = ["request", "program", "as", "rating", "before", "now"]


class Assistant:
    """`model` is a causal model's Hub name or folder, a run's folder, or a saved assistant's.

    By default it is Mini-World's tiny policy, which hands any request that it cannot read to the kit's default model.
    `settings` are those of `cosmo evaluate`, such as `seed`, `start`, `device` and `max_new_tokens`. docs/teaching.md
    has examples.
    """

    def __init__(self, model: str | Path | None = None, night: Night | None = None, **settings: Any) -> None:
        self.grader = Grader(settings.get("engine", "sail"), settings.get("python"), workers=1, allow_list=True)
        self.pupils = [Pupil(model, night, self.grader, settings)]  # and, once the tiny policy needs it, its reader
        self.last: Answer | None = None
        self._for_reader = {name: settings[name] for name in _FOR_READER if name in settings}
        self._undos: deque[tuple[str, list[Snapshot]]] = deque(maxlen=MOST_UNDOS)
        self._copies = tempfile.TemporaryDirectory(prefix="cosmo-tables-")
        self._lock = threading.RLock()  # JupyterLab may handle a button while a cell is still running
        if model and (saved := Path(model).expanduser() / READER / memory.FILE).exists():
            self.pupils.append(Pupil(saved.parent, None, self.grader, self._for_reader))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.pupils))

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
            return self._answer(about_miniworld(request, self.pupils[0].policy), repairs)
        require(isinstance(request, str) and request.strip(), "The request must be some text.")
        require(len(request) <= MAX_REQUEST_CHARS, f"A request can have at most {MAX_REQUEST_CHARS:,} characters.")
        request = textwrap.dedent(request.replace("\r\n", "\n")).strip()
        if tables is None:
            require(expected is None, "`expected` is for a pipeline. Give a function its examples in the request.")
            stub = function_task(request, function)
            return self._answer(about_function(request, stub, self._policy_for("cannot write a function")), repairs)
        require(not function, "Ask for a pipeline over tables or for a function, not for both.")
        task, own = table_task(request, tables, library, expected, ordered, Path(self._copies.name)), self.pupils[0]
        obstacle = tiny.obstacle(task, own.policy.tokenizer) if own.is_tiny else ""
        return self._answer(about_tables(task, self._policy_for(obstacle)), repairs)

    def _policy_for(self, obstacle: str) -> Policy:
        """The one that can read a request, given what would keep the tiny policy from it."""
        if not (obstacle and self.pupils[0].is_tiny):
            return self.pupils[0].policy
        with self._lock:
            if len(self.pupils) == 1:
                print(f"The tiny policy {obstacle}. Such requests go to {DEFAULT_MODEL}, which is being loaded.")
                self.pupils.append(Pupil(DEFAULT_MODEL, None, self.grader, self._for_reader))
            return self.pupils[1].policy

    def ask_again(self, answer: Answer | None = None, repairs: int = 2) -> Answer:
        """The question of that answer, by default the last, on the tables as they were then."""
        return self._answer(self._chosen(answer).question, repairs)

    def _answer(self, question: Question, repairs: int) -> Answer:
        with self._lock:
            pupil = self._pupil_of(question)
            self.last = writing.answer(question, repairs, pupil.policy, self.grader)
            self.last.tries[0].changes = pupil.changes(pupil.ratings_of(self.last))
            for one in self.last.tries:
                one.show = partial(panel.show, self)
            return self.last

    def _pupil_of(self, question: Question) -> Pupil:
        asked = [pupil for pupil in self.pupils if pupil.policy.tokenizer is question.prompter.tokenizer]
        require(asked, "That answer is another assistant's.")
        return asked[0]

    # Rating

    def scold(self, answer: Answer | None = None, correction: str | None = None) -> None:
        """The next dream makes that answer, by default the last, less likely, and the `correction` more likely.

        With no correction, the assistant looks for a *second thought* of its own to take that place.
        """
        self._rate(self._chosen(answer), -1.0, correction)

    def praise(self, answer: Answer | None = None) -> None:
        """The next dream makes that answer, by default the last, more likely."""
        self._rate(self._chosen(answer), 1.0, None)

    def _chosen(self, answer: Answer | None) -> Answer:
        answer = self.last if answer is None else answer
        require(answer is not None, "There is no answer yet. Ask for something first.")
        if not isinstance(answer, Answer):
            raise CosmoError(f"Give an answer that `ask` returned, not {answer!r:.40}. A program goes in `correction`.")
        return answer

    def _rate(self, answer: Answer, rating: float, correction: str | None) -> None:
        with self._lock:
            pupil = self._pupil_of(answer.question)
            before = pupil.snapshot(with_weights=False)
            pupil.rate(answer, rating, correction)
            self._undos.append(("praise" if rating > 0 else "scolding", [before]))

    # Dreaming

    def dream(self) -> pd.DataFrame:
        """Learn from the ratings. Returns `changes` for the newest. If it is interrupted, nothing has changed."""
        with self._lock:
            taught = [pupil for pupil in self.pupils if pupil.memory.rated]
            require(taught, "There is nothing to dream of. Scold or praise an answer first.")
            dreamers = [pupil for pupil in taught if pupil.memory.waiting] or taught
            before = [pupil.snapshot(with_weights=True) for pupil in dreamers]
            try:
                rows = [row for pupil in dreamers for row in pupil.dream()]
            except BaseException:
                for snapshot in before:
                    snapshot.restore()
                raise
            self._undos.append(("dream", before))
            return pd.DataFrame(rows, columns=_COLUMNS)

    def changes(self) -> pd.DataFrame:
        """Each rated program, with its probability when it was rated and now."""
        with self._lock:
            rows = [row for pupil in self.pupils for row in pupil.changes(pupil.memory.rated)]
            return pd.DataFrame(rows, columns=_COLUMNS)

    # Undoing and saving

    def undo(self) -> str:
        """Take back the latest dream, scolding or praise, and say which it was."""
        with self._lock:
            require(self._undos, "There is nothing to undo.")
            action, snapshots = self._undos.pop()
            for snapshot in snapshots:
                snapshot.restore()
            return f"The last {action} is undone."

    def save(self, folder: str | Path) -> None:
        """`Assistant(folder)` carries on from here. The tables, and what could be undone, are not kept."""
        with self._lock:
            folder = Path(folder).expanduser()
            self.pupils[0].save(folder)
            if self.pupils[1:] and self.pupils[1].memory.rated:
                self.pupils[1].save(folder / READER)
            elif (folder / READER / memory.FILE).exists():  # of the assistant that was saved here before
                shutil.rmtree(folder / READER)
