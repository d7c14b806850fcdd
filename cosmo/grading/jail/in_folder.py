"""Running a program in its function's place, in a copy of a user's source files, under their own pytest tests."""

import __future__

import ast
import io
import os
import re
import sys
import tokenize
import types
from collections.abc import Callable
from functools import partial

from . import Job, named_files, with_pytest
from .failures import Unfinished, compile_program
from .guard import Guard

#: The statement that stands where the function was.
SLOT = '{name} = __import__("_program").install(globals())'
#: The test that is added to its file, if its docstring has examples. The prompt shows those, so they are visible.
EXAMPLES = "test_docstring_examples"
EXAMPLES_TEST = f"""
@__import__("pytest").mark.visible
def {EXAMPLES}():
    __import__("_program").try_examples(globals())
"""


def run(job: Job, guard: Guard) -> None:
    """Raises the first thing that goes wrong."""
    _copy_in(job)
    problems: list[BaseException] = []

    def install(module: dict[str, object]) -> object:
        try:
            return _define(job, module, guard)
        except BaseException as error:  # pytest would report it as a fault of the tests
            problems.append(error)
            raise

    sys.modules["_program"] = slot = types.ModuleType("_program")
    vars(slot).update(install=install, try_examples=partial(_try_examples, job["instruction"]))
    tests = [test for test in job["tests"] if not (job["stale_examples"] and test.endswith(EXAMPLES))]
    try:
        with_pytest.run_files([*tests, "--rootdir=.", "--confcutdir=."], guard.witness)
    except BaseException:
        if not problems:
            raise
    if problems:
        guard.witness.begin("")
        raise problems[0]


def _try_examples(docstring: str, module: dict[str, object]) -> None:
    """With the options that most projects set."""
    import doctest

    options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE | doctest.IGNORE_EXCEPTION_DETAIL
    examples = doctest.DocTestParser().get_doctest(docstring, dict(module), "docstring", None, 0)
    for example in examples.examples:  # as Python 2 printed text
        example.want = re.sub(r"""(?<![^\s(\[{])u(?=['"])""", "", example.want)
    try:
        doctest.DebugRunner(verbose=False, optionflags=options).run(examples)
    except doctest.UnexpectedException as failure:
        raise failure.exc_info[1] from None
    except doctest.DocTestFailure as failure:
        source, got, want = (
            " ".join(text.split()) for text in (failure.example.source, failure.got, failure.example.want)
        )
        raise AssertionError(f"{source} should print {want or 'nothing'}, not {got or 'nothing'}") from None


def _copy_in(job: Job) -> None:
    """Imports then find what they would under `python -m pytest`, and in a `src` folder or beside the function."""
    named_files.link(job, inside=job["package"])
    for path, source in job["sources"].items():
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        declared = tokenize.detect_encoding(io.BytesIO(source.encode("ascii", "replace")).readline)[0]
        with open(path, "w", encoding=declared) as file:
            file.write(source)
    sys.path[:0] = [os.path.abspath(folder) for folder in (".", "src", "..")]
    sys.path.append(os.path.abspath(os.path.dirname(job["module"])))


def _define(job: Job, module: dict[str, object], guard: Guard) -> Callable[..., object]:
    future = __future__.annotations.compiler_flag if module.get("annotations") is __future__.annotations else 0
    # The prompt shows helpers without their bodies, so a program that repeats it must not replace them.
    compiled = compile_program(job["code"], job["preamble"], future, (ast.ClassDef, ast.FunctionDef))
    name = job["entry_point"]
    guard.call(lambda: exec(compiled, module))
    plain = module.get(name)
    if not callable(plain):
        raise Unfinished("undefined_name", f"NameError: the program does not define {name}")
    return guard.stand_in(plain, name, module)
