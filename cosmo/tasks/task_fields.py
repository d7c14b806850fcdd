"""From a record of HumanEval, BigCodeBench, EvalPlus or MBPP to the fields of a `CodeTask`."""

import ast
import builtins
import json
import math
import re
from typing import Any

from cosmo.grading.extract import parse
from cosmo.store.records import Record
from cosmo.tasks.leaderboards import BIGCODEBENCH, EVALPLUS


def task_fields(record: Record) -> dict[str, Any]:
    is_mbpp = bool(record.items("test_list"))
    reference = _text(record, "canonical_solution", "") or (_text(record, "code", "") if is_mbpp else "")
    plus, visible = _plus(record, reference), _text(record, "visible_test", "")
    if is_mbpp:
        test = _mbpp_test(record)
        entry_point = _text(record, "entry_point", "").strip() or _called_function(record, reference)
    else:
        test = _text(record, "test", "" if plus or visible else None)
        entry_point = _text(record, "entry_point").strip()
    method = re.fullmatch(r"(\w+)(\(.*\))?\.\w+", entry_point)
    if not (entry_point.isidentifier() or (method and parse(entry_point))):
        raise record.error(f"the entry_point {entry_point!r} is not a Python name, nor a method as in Solution().solve")
    call, entry_point = (entry_point, method[1]) if method else ("", entry_point)
    is_bigcodebench = record.task_id.startswith("BigCodeBench/") or _text(record, "complete_prompt", "")

    prompts = (_text(record, name, "") for name in ("complete_prompt", "code_prompt", "prompt", "text"))
    prompt = next(filter(None, prompts), "") or _text(record, "prompt")  # which names the missing field
    preamble, stub, request = _split(prompt, entry_point)
    if is_mbpp and request:  # only its tests say what the function is called
        request = f"{request}\nYour code should pass this test:\n{_lines(record, 'test_list')[0]}"
    if plus and not request:  # MBPP+ gives its request as a module's docstring
        request = ast.get_docstring(parse(prompt) or ast.parse("")) or ""
    return {
        "task_id": record.task_id,
        "preamble": preamble,
        "stub": stub,
        "instruction": _text(record, "instruct_prompt", "") or request,
        "entry_point": entry_point,
        "call": call,
        "leaderboard": BIGCODEBENCH if is_bigcodebench else EVALPLUS,
        "test": test,
        "harness": _harness(test),
        "reference": reference,
        "plus": plus,
        "visible_test": visible,
    }


def _text(record: Record, name: str, default: str | None = None) -> str:
    return record.text(name, default).replace("\r\n", "\n")


def _lines(record: Record, name: str) -> list[str]:
    lines = record.items(name)
    if not all(isinstance(line, str) for line in lines):
        raise record.error(f"the field {name!r} must be a list of lines of code")
    return [line.replace("\r\n", "\n").strip() for line in lines]


def _split(prompt: str, entry_point: str) -> tuple[str, str, str]:
    """The prompt's imports and helpers, its unfinished function, and its request if it is in words."""
    tidy = prompt.replace("\xa0", " ").lstrip(" ")  # code that was pasted from a page or into a cell
    if tidy != prompt and not parse(prompt) and parse(tidy):
        prompt = tidy
    starts = list(re.finditer(rf"(?m)^(@.*\n)*((async )?def|class) +{entry_point}\b", prompt))
    if starts:
        return prompt[: starts[-1].start()], prompt[starts[-1].start() :], ""
    is_code = parse(prompt) and not prompt.strip().isidentifier()  # a request in Chinese may be one long name
    return (prompt, "", "") if is_code else ("", "", prompt)


def _harness(test: str) -> str:
    if re.search(r"(?m)^def check\(", test) and not re.search(r"(?m)^class \w+\(.*TestCase", test):
        return "check"
    return "unittest" if "TestCase" in test else "plain"


def _mbpp_test(record: Record) -> str:
    """The Hub's copy of MBPP+ has its added inputs in `test`."""
    setup = [*_lines(record, "test_imports"), _text(record, "test_setup_code", "")]
    tests = [*_lines(record, "test_list"), *_lines(record, "challenge_test_list"), _text(record, "test", "")]
    return "\n".join(filter(None, setup + tests)) + "\n"


def _called_function(record: Record, reference: str) -> str:
    """MBPP names no entry point. It is the outermost call of the first test that the reference defines."""
    tree = parse(_lines(record, "test_list")[0])
    calls = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)] if tree else []
    called = [function.id for function in calls if isinstance(function, ast.Name)]
    defined = re.findall(r"(?m)^(?:async +)?def +(\w+)", reference)
    likely = [name for name in called if name in defined] or [name for name in called if not hasattr(builtins, name)]
    if not likely:
        raise record.error("the first line of 'test_list' calls no function to write; name one in 'entry_point'")
    return likely[0]


def _plus(record: Record, reference: str) -> str:
    """EvalPlus's inputs, tolerance and special rules, as JSON, or '' if the task has none."""
    inputs = record.items("base_input") + record.items("plus_input")
    if not inputs:
        return ""
    if not reference:
        raise record.error("'base_input' and 'plus_input' need a 'canonical_solution', which gives their results")
    if not all(isinstance(arguments, list) for arguments in inputs):
        raise record.error("each item of 'base_input' and 'plus_input' must be a list of one call's arguments")
    atol = record.number("atol", 0.0)
    if not 0 <= atol < math.inf:
        raise record.error(f"the field 'atol' must be a number such as 0.001, not {record.fields['atol']!r}")
    mbpp = re.fullmatch(r"(?i)mbpp/(\d+)", record.task_id)
    rules = {"mbpp_number": int(mbpp[1]) if mbpp else None, "any_root": record.task_id == "HumanEval/32"}
    return json.dumps({"inputs": inputs, "atol": atol, **rules})
