"""Telling an engine's gap from a program's fault, and asking Apache Spark where Sail may be the cause."""

import ast
import re
import sys
from functools import cached_property

from cosmo.errors import Unavailable
from cosmo.grading.extract import parse
from cosmo.grading.jail import Job, Reply
from cosmo.grading.progress import Progress
from cosmo.grading.sandbox import ALLOW_LIST, Sandbox, check_runnable, require_spark

UNSCORED = "unscored"  # the outcome of a program that no engine here can run. It is in no score
SPARK_SECONDS = 30.0

# What Mini-World's generator writes, on which the two engines are tested to agree.
_AGREED = frozenset(
    """agg alias asc avg col count dayofmonth dense_rank desc distinct fillna filter groupBy isNotNull isNull join
    length limit lower max min month orderBy over partitionBy rank select sum upper withColumn
    year""".split()  # noqa: SIM905
)
# Spark Connect has no RDDs and no way into the JVM, and Spark cannot start the process that runs a Python UDF.
_ON_NO_ENGINE = re.compile(
    r"\[(NOT_IMPLEMENTED|JVM_ATTRIBUTE_NOT_SUPPORTED|CONTEXT_UNAVAILABLE_FOR_REMOTE_CLIENT|CLASSIC_OPERATION_\w+)\]"
    r"|Cannot run program"
)
# An engine's own errors. Python's, and those of PySpark's client, end in "Error".
_REFUSAL = re.compile(r"\w+Exception\b")
# Those of Sail's errors that Spark gives too.
_FAULT = re.compile(
    r"Cannot cast string|AMBIGUOUS_|UNRESOLVED_|UNSUPPORTED_JOIN_TYPE|No field named|non-boolean predicate"
    r"|unknown (\w+ )?function|(?i:divi\w+.by.zero)"
)
_MISSING = re.compile(r'Identifier\("([^"]*)"\)\]\) is missing|Table or view not found: (\w+)')
# SQL that Sail is known to run otherwise than Spark. For DataFrames, `jail.workarounds` mends the same two.
_DIFFERS = re.compile(r"(?is)\bSELECT\b.*\bisnan\(|\bSELECT\b.*\w\.\*.*\bUSING\b")


class Referee:
    """Gives a PySpark program that Sail failed a second run, on Apache Spark.

    A new JVM takes about ten seconds. One is started for every sign of a gap, but only `rechecks` for mere doubt.
    """

    def __init__(self, engine: str, walls: str, rechecks: int) -> None:
        self.engine, self.walls, self.rechecks = engine, walls, rechecks
        self.progress: Progress | None = None
        self._absence = ""  # why Spark cannot be asked

    def close(self) -> None:
        if spark := vars(self).get("_spark"):  # only if it was started
            spark.close()

    def past_gaps(self, job: Job, reply: Reply) -> Reply:
        """In place of an error that may be the engine's, Spark's reply, or one that leaves the program unscored."""
        if self.engine == "sail" and _may_be_gap(job, _error_of(reply)):
            reply = self._ask(job) or self._unscored(reply["error"])
        if self.walls == ALLOW_LIST and reply.get("outcome") == "runtime_error" and "allow-list" in reply["error"]:
            # It admits every sound line in the generator's style, but another style may be sound too.
            is_own_style = _is_agreed(job["code"]) and "\n" not in job["code"].strip()
            return reply if is_own_style else reply | {"outcome": UNSCORED}
        if _ON_NO_ENGINE.search(_error_of(reply)):
            return {"outcome": UNSCORED, "error": f"no engine here can run this: {_error_of(reply)}"}
        return reply

    def recheck(self, job: Job) -> Reply | None:
        """For a program that gave the wrong table. None if there is no reason to doubt that, or no means."""
        if self.engine != "sail":
            return None
        if _DIFFERS.search(job["code"]):
            return self._ask(job) or self._unscored("Sail is known to get such SQL wrong")
        if self.rechecks <= 0 or _is_agreed(job["code"]) or not self._spark:
            return None
        from cosmo.grading.jail.allow_list import is_plain  # it imports PySpark, which takes a second

        self.rechecks -= "files" in job or not is_plain(job["code"])  # Mini-World's plain programs share one JVM
        reply = self._ask(job)
        return reply if reply and "rows" in reply else None

    def _ask(self, job: Job) -> Reply | None:
        if not self._spark:
            return None
        limits = {name: max(job[name], SPARK_SECONDS) for name in ("seconds", "call_seconds")}
        return self._spark.run([job | limits], self.progress)[0] | {"on_spark": True}

    def _unscored(self, error: str) -> Reply:
        return {"outcome": UNSCORED, "error": f"only Apache Spark can judge this ({error}). {self._absence}"}

    @cached_property
    def _spark(self) -> Sandbox | None:
        try:
            check_runnable(self.walls, "spark")
            require_spark()
        except Unavailable as reason:
            self._absence = str(reason)
            return None
        return Sandbox(self.walls, 1, sys.executable, engine="spark")


def _error_of(reply: Reply) -> str:
    """A hidden test's error is kept from the program, so what the engine said then comes in a field of its own."""
    return str(reply.get("engine_error", reply.get("error", "")))


def _may_be_gap(job: Job, error: str) -> bool:
    """Sail reports many of its gaps as ordinary errors. So any counts, but for those known to be the program's."""
    is_miniworld = "files" not in job
    if not _REFUSAL.match(error) or _FAULT.search(error) or (is_miniworld and _is_agreed(job["code"])):
        return False
    missing = _MISSING.search(error)
    if not missing:
        return True
    # A name that the program never gave a meaning is invented. But Sail takes `ALL` for a column, and loses some names.
    name = re.escape(missing[1] or missing[2] or "")
    given = rf"(\bAS\s+`?|\bRECURSIVE\s+|alias\(\W|View\(\W|\bUSING\s*\([^)]*){name}\b"
    return name.upper() == "ALL" or bool(re.search(given, job["code"], re.IGNORECASE))


def _is_agreed(code: str) -> bool:
    for node in ast.walk(parse(code) or ast.Pass()):
        match node:
            case ast.Call(func=ast.Attribute(attr="agg"), args=arguments) if len(arguments) != 1:
                return False  # a second aggregate may use the first one's alias
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)) if name not in _AGREED:
                return False
            case ast.Constant(value=str(text)) if not re.fullmatch(r"\w*", text):
                return False  # it may be SQL, or name a table's alias
    return True
