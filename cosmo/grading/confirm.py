"""Asking Apache Spark about the Mini-World programs that Sail may have failed wrongly.

This is for grading files. Training keeps to `Grader`, so that its rewards do not depend on whether Java is installed.
"""

import ast
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from cosmo.errors import Unavailable
from cosmo.grading.extract import parse
from cosmo.grading.grader import Graded, Grader, Task
from cosmo.grading.sandbox import check_runnable
from cosmo.grading.spark import require_spark
from cosmo.outcomes import Verdict

MAX_JVMS = 20  # a program that is not plain DataFrame syntax needs one of its own, which takes about ten seconds
DOUBT = " (the engine may be the cause: Sail failed this, and Spark was not asked)"
# What the generator itself writes, on which the two engines are tested to agree.
_AGREED = frozenset(
    """agg alias asc avg col count dayofmonth dense_rank desc distinct fillna filter groupBy isNotNull isNull join
    length limit lower max min month orderBy over partitionBy rank select sum upper withColumn
    year""".split()  # noqa: SIM905
)
# Rows that differ, or an engine's refusal. Python's own errors, and those of PySpark's client, end in "Error".
_FROM_ENGINE = re.compile(r"wrong (columns|rows|order)|\w+Exception\b")


class ConfirmingGrader(Grader):
    """A doubtful failure on Sail passes if it passes on Spark. Where Spark cannot be asked, its error says so."""

    _jvms = 0
    _overruled = 0
    _unconfirmed = 0
    _why_unconfirmed = f"Only {MAX_JVMS} programs get a Spark of their own; `--engine spark` runs them all there."

    def grade(self, tasks: Sequence[Task], texts: Sequence[str]) -> list[Graded]:
        graded = super().grade(tasks, texts)
        return [self._review(task, text, one) for task, text, one in zip(tasks, texts, graded, strict=True)]

    def close(self) -> None:
        super().close()
        if vars(self).get("_spark"):  # only if it was started
            assert self._spark
            self._spark.close()
        if self._overruled:
            print(f"Spark passed {self._overruled} of the outputs that Sail failed, so they pass.", file=sys.stderr)
        if self._unconfirmed:
            doubt = f"Warning: the engine may be the cause of {self._unconfirmed} of the failures."
            print(doubt, self._why_unconfirmed, file=sys.stderr)

    def _review(self, task: Task, text: str, graded: Graded) -> Graded:
        if self.engine != "sail" or task.runtime != "pipeline" or not is_doubtful(graded):
            return graded
        second = self._ask_spark(task, text, graded.code)
        if second is None:
            self._unconfirmed += 1
            return replace(graded, verdict=replace(graded.verdict, error=graded.verdict.error + DOUBT))
        if second.passed:
            self._overruled += 1
            return replace(graded, verdict=second)
        return graded

    def _ask_spark(self, task: Task, text: str, code: str) -> Verdict | None:
        from cosmo.grading.jail.plain import is_plain  # it imports PySpark, which takes a second

        key = (task.checksum, code)
        if key not in self._answers:
            needs_jvm = not is_plain(code)
            if not self._spark or (needs_jvm and self._jvms >= MAX_JVMS):
                return None
            self._jvms += needs_jvm
            self._answers[key] = self._spark.grade([task], [text])[0].verdict
        return self._answers[key]

    @cached_property
    def _answers(self) -> dict[tuple[str, str], Verdict]:
        return {}

    @cached_property
    def _spark(self) -> Grader | None:
        try:
            check_runnable(self.isolation, "spark")
            require_spark()
        except Unavailable as reason:
            self._why_unconfirmed = f"Spark would confirm them. {reason}"
            return None
        return Grader("spark", workers=1)


def is_doubtful(graded: Graded) -> bool:
    """Whether the engine had a part in a failure, on a program unlike those that the generator writes."""
    tree = parse(graded.code) if _FROM_ENGINE.match(graded.verdict.error) else None
    return tree is not None and not all(_is_agreed(node) for node in ast.walk(tree))


def _is_agreed(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(attr="agg"), args=arguments):
            return len(arguments) == 1  # a second aggregate may use the first one's alias
        case ast.Call(func=ast.Attribute(attr=name)) | ast.Call(func=ast.Name(id=name)):
            return name in _AGREED
        case ast.Constant(value=str(text)):
            return bool(re.fullmatch(r"\w*", text))  # anything else may be SQL, or name a table's alias
    return True
