"""Running one Python program against all of a task's tests, and naming the outcome."""

import __future__

import builtins
import contextlib
import importlib.util
import random
import sys
import types
import unittest

from . import Job, Reply, in_folder, named_files, plus_inputs, styles
from .failures import PROGRAM, Unfinished, classify, compile_as, compile_program, describe, explain, raised_in_program
from .guard import Guard
from .witness import VISIBLE, Witness

MODULE, TESTS = "solution", "<tests>"
_PLAIN_SEED, _GLOBAL_GENERATOR = random.Random.seed, vars(random)["_inst"]


def run(job: Job) -> Reply:
    witness, broken, engine_error = Witness(job["trusted"], counting="count" in job), "", ""
    guard = Guard(witness, check_values=job["harness"] != "unittest" or bool(job.get("plus")), pulse=job["pulse"])
    try:
        if "sources" in job:
            _seed()
            witness.sees_all = job["trusted"]
            in_folder.run(job, guard)
        else:
            _run(job, guard, witness)
        outcome, message = "passed", ""
    except BaseException as error:
        outcome, message = _judge(error, job, witness)
        if job["trusted"] and _is_tests_fault(error, guard, job["entry_point"]):
            broken = message
        if type(error).__module__.startswith("pyspark.errors"):
            engine_error = describe(error)
        witness.score.note(False)  # while counting, an error outside any test hides at least one more
        if isinstance(error, Unfinished) and outcome == "wrong_answer":  # it tampered with the tests
            witness.score.held = 0
    if guard.cheat:
        outcome, message, witness.score.held = "wrong_answer", guard.cheat, 0
    if witness.score.counting:
        return {"held": witness.score.held, "tried": witness.score.tried}
    return {"outcome": outcome, "error": message, "broken": broken, "engine_error": engine_error}


def _judge(error: BaseException, job: Job, witness: Witness) -> tuple[str, str]:
    if isinstance(error, Unfinished):
        return error.outcome, error.message
    if raised_in_program(error) or isinstance(error, MemoryError):
        outcome, in_secret = classify(error), ""
    elif isinstance(error, AssertionError):
        outcome, in_secret = "wrong_answer", "a test failed"
    else:
        outcome, in_secret = "runtime_error", f"{type(error).__name__} while the tests used the result"
    if witness.test:
        return outcome, witness.account(error, explain(error, job))
    # What a hidden test raises may hold an expected value. Only a reference solution is told.
    return outcome, in_secret if in_secret and not job["trusted"] else explain(error, job)


def _is_tests_fault(error: BaseException, guard: Guard, entry: str) -> bool:
    """Whether any program would have met this error, given that this one has none of its own."""
    if isinstance(error, ImportError):
        return error.name != MODULE  # another program might define what is imported from it
    if raised_in_program(error) or isinstance(error, AssertionError):
        return False
    if isinstance(error, TypeError) and str(error).startswith(f"{entry}() "):  # called with the wrong arguments
        return True
    if isinstance(error, AttributeError):
        is_library = isinstance(error.obj, types.ModuleType) and error.obj.__name__ != MODULE
        return is_library or isinstance(error.obj, unittest.TestCase)
    if isinstance(error, NameError):  # another program might define it
        return False
    before_any_call = guard.calls <= 1  # the first is the program's own top level
    return before_any_call or isinstance(error, Unfinished)


def _run(job: Job, guard: Guard, witness: Witness) -> None:
    """The prompt, the program and the tests have a namespace each. The last two start as copies of the first."""
    named_files.link(job)
    prompt: dict[str, object] = {"__name__": MODULE}
    program = sys.modules[MODULE] = sys.modules["__main__"] = types.ModuleType(MODULE)
    prompt_code = compile_as(job["preamble"], "<prompt>")
    future = prompt_code.co_flags & __future__.annotations.compiler_flag  # it holds for what continues the prompt
    suites = {name: suite for name, suite in ((VISIBLE, job["visible"]), (TESTS, job["suite"])) if suite}
    witness.sources = {name: suite["source"] for name, suite in suites.items()}
    compiled = {name: compile_as(witness.score.prepared(text), name, future) for name, text in witness.sources.items()}
    if any("pytest" in source for source in witness.sources.values()):
        with contextlib.suppress(ImportError):
            importlib.import_module("pytest")  # before the program, so that the guard sees any change to it
    _seed()
    exec(prompt_code, prompt)
    vars(program).update(prompt)
    given = dict(prompt)

    code = compile_program(job["code"], job["preamble"], future)
    guard.call(lambda: exec(code, vars(program)))
    entry = job["entry_point"]
    if not callable(vars(program).get(entry)):
        raise Unfinished("undefined_name", f"NameError: the program does not define {entry}")
    candidate = eval(compile(job["call"] or entry, PROGRAM, "eval"), vars(program))  # as in `Solution().solve`
    if not isinstance(candidate, type):
        candidate = guard.stand_in(candidate, job["call"] or entry, {})
    defined = vars(program)[entry] if job["call"] else candidate

    # The tests may use a name that only the program defines, but never lose one of their own to it.
    borrowed = {name: value for name, value in vars(program).items() if not hasattr(builtins, name)}
    inherited = {**borrowed, **given, entry: defined}
    prompt[entry] = defined
    for name, suite in suites.items():  # the visible ones first, so that no hidden failure masks theirs
        witness.sees_all = name == VISIBLE
        witness.begin(name)
        if suite["modules"]:
            _offer(program, suite["modules"], entry, defined, list(borrowed))
        tests = dict(inherited)
        _seed()
        _define_tests(compiled[name], tests, suite["last_line"])
        _seed()
        # What the tests inherited from the prompt or the program is never a test.
        own = {name: value for name, value in tests.items() if value is not inherited.get(name)}
        styles.run(own, suite["helpers"], MODULE, candidate, guard)
    witness.begin("")

    if job["plus"]:
        reference = dict(given)
        exec(compile_as(job["reference"], "<reference>", future), reference)
        plus_inputs.run(job["plus"], entry, candidate, eval(job["call"] or entry, reference), witness.score)


def _offer(program: types.ModuleType, names: list[str], entry: str, candidate: object, public: list[str]) -> None:
    """Let the tests import the program. They get the watched function, while its own calls stay direct."""
    program.__class__ = type("module", (types.ModuleType,), {entry: property(lambda _: candidate)})
    vars(program)["__all__"] = public  # so that `import *` cannot replace a built-in
    for name in names:
        package = name.partition(".")[0]
        if package not in sys.modules and not importlib.util.find_spec(package):
            sys.modules[name] = program


def _define_tests(code: types.CodeType, tests: dict[str, object], last_line: int) -> None:
    """Run the tests' top level, whose last statement may give its verdict as an exit status."""
    try:
        exec(code, tests)
    except SystemExit as stop:
        assert stop.__traceback__ and stop.__traceback__.tb_next
        if raised_in_program(stop) or stop.__traceback__.tb_next.tb_lineno < last_line:
            raise
        if stop.code:
            raise AssertionError(f"the tests exited with {stop.code}") from None


def _seed() -> None:
    """Seed the global generators, and the source that new unseeded ones start from."""
    source = random.Random(0)

    def seed(self: random.Random, a: int | None = None, version: int = 2) -> None:
        _PLAIN_SEED(self, source.getrandbits(64) if a is None else a, version)

    random.Random.seed = seed  # type: ignore[method-assign, assignment]
    random.seed = types.MethodType(seed, _GLOBAL_GENERATOR)
    random.seed(0)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(0)
        vars(sys.modules["numpy.random.bit_generator"])["randbits"] = source.getrandbits
    if "faker" in sys.modules:
        sys.modules["faker"].Faker.seed(0)
