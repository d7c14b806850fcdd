"""Finding the program in what chat and reasoning models write. All the verdicts here are model-labelled."""

import json
import textwrap
from itertools import product
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from verdicts import assert_outcomes

from cosmo.grading.extract import extract, syntax_error
from cosmo.run.grade import grade_file
from cosmo.run.settings import Tasks
from cosmo.tasks.benchmark import Benchmark
from cosmo.tasks.code_task import read_tasks

DATA = Path(__file__).parent / "data"
CASES = [json.loads(line) for line in (DATA / "inputs" / "outputs.jsonl").read_text(encoding="utf-8").splitlines()]
DOUBLE = read_tasks(DATA / "tasks.jsonl")[0]
GOOD = "def double(x):\n    return 2 * x\n"
BAD = "def double(x):\n    return 3 * x\n"
BODY = "    y = 2 * x\n    return y\n"
NEEDS_TWO = "def double(x):\n    return two() * x\n"
TWO = "def two():\n    return 2\n"
NEEDS_MUL = "def double(x):\n    return operator.mul(x, 2)\n"
LINE = "result = orders.distinct()\n"


def fenced(*blocks, label="python"):
    return "\nAnd then:\n\n".join(f"```{label}\n{block}```\n" for block in blocks)


def test_labelled_outputs(grader):
    humaneval = Benchmark(Tasks())
    assert_outcomes(grader, [(humaneval.find(case["task_id"]), case["completion"], case["outcome"]) for case in CASES])


def test_outputs_that_stop_before_the_function_bring_a_warning(tmp_path):
    score = grade_file(DATA / "inputs" / "cut-before-function.jsonl", tmp_path / "out.jsonl", Tasks())
    assert "20 of 20 outputs hold no code" in str(score) and "stop rule" in str(score)


PASSED = [
    # Reasoning, tags and tokens
    f"<think>{BAD}</think>{fenced(GOOD)}<reflection>Or:\n{BAD}</reflection>\nIt holds.",
    f"<thinking>Hm.<reflection>No.</reflection>\n{BAD}</thinking>\n<output>\n{GOOD}</output>",
    f"{GOOD}<think>Was that right? Yes.</think>",
    f"<think>I won't write `</think>` yet.\n{fenced(BAD)}That's it.</think>Here's the code:\n{GOOD}",
    f'<think>The prompt opens with """ and\n{BAD}</think>\ndef double(x):\n    """Twice."""\n    return 2 * x\n',
    f"<think>Not <answer>{BAD}</answer></think><answer> {GOOD}</answer>",
    f"{fenced(GOOD)}<answer>The function above.</answer>",
    f"{fenced(GOOD)}It gives <code>double = 3</code> nowhere.",
    f"{GOOD}</answer>\nThat is all.",
    fenced('def double(x):\n    tags = ["<think>", \'</think>\', "</s>", "<answer>"]\n    return len(tags) * x // 2\n'),
    fenced('def double(x):\n    """Ends at\n    </think>\n    """\n    return 2 * x\n'),
    f"    return 2 * x<|endoftext|>{BAD}</think>{BAD}",
    f" import operator\n\n{NEEDS_MUL}",
    # The markers of MBPP's few-shot prompt
    f"{GOOD}[DONE]\n",
    f"[BEGIN]\n{GOOD}[DONE]",
    f"[PYTHON]\n{GOOD}",
    f"{GOOD.rstrip()} [DONE]<|endoftext|>",
    f"{BODY}[DONE]\n\nYou are an expert. Triple it.\n[BEGIN]\n{BAD}[DONE]\n",
    f"Give two.\n[BEGIN]\n{TWO}[DONE]\n\nDouble it.\n[BEGIN]\n{GOOD}[DONE]\n",
    fenced(f"{GOOD}[DONE]\n"),
    "DONE = 0\ndef double(x):\n    both = [DONE]\n    for DONE_ in [DONE]:\n        both[DONE]\n    return 2 * x\n",
    # Fences
    f"```python {GOOD}```",
    f"```{GOOD}```",
    f"```python\n{GOOD.rstrip()}  # done```\nIt's short.",
    fenced("def double(x):\n    # not ``` a fence\n    return len('```') * x - x\n"),
    fenced('def double(x):\n    """Use:\n```python\ndouble(1)\n```\n"""\n    return 2 * x\n'),
    'Here it is:\ndef double(x):\n    """Use:\n```python\ndouble(1)\n```\n"""\n    return 2 * x\nThat works.',
    f"I'll put it in a ```python block, as asked.\n{fenced(GOOD)}",
    f"```python\n{BAD}```python\n{GOOD}```",
    f"````markdown\n{fenced(GOOD)}````",
    f"{GOOD}\n```\n>>> double(2)\n4\n```\nAnd:\n```\nprint(double(y))\n```",
    f"{fenced(GOOD)}In Ruby:\n```ruby\ndef double(x)\n  x * 2\nend\n```",
    "Just write `double = lambda x: 2 * x` and call it.",
    "`return 2 * x`",
    "The body is just `return 2 * x`.",
    # Blocks that are not part of the answer
    fenced(GOOD, "from solution import *\nassert double(2) == 4\n"),
    fenced(GOOD, "import pytest_missing\n"),
    fenced("import not_installed\n", GOOD),
    fenced("y = 2 * x\n", "def double(x):\n    y = 2 * x\n    return y\n"),
    fenced("sum = a + b\n", "def double(x):\n    return sum([x, x])\n"),
    fenced("double(x) -> 2x\n", GOOD, "double(2) => 4\n"),
    fenced("import operator\n", "operator.mul(a, b)\n", NEEDS_MUL),
    fenced(GOOD, "def double(x):\n", "return 3\n"),
    fenced(GOOD, "def double(x):\n    # as above\n\nprint(double(2))\n"),
    fenced(GOOD, "def double(x):\n    raise NotImplementedError\n"),
    fenced(f"def double(x):\n{BODY}", "def double(x):\n    y = 2 * x\n"),
    f"{BODY}```\nThe last line is\n{fenced('return y')}",
    f"{BODY}\nUse it so:\n\n    print(double(2))\n",
    f"{fenced(GOOD)}Or, more slowly:\n```python\ndef double(x):\n    return sum(x for _ in",
    f"{fenced(GOOD)}\ndouble = twice the input\n",
    f"{fenced(GOOD)}Before, it was `double = None`.",
    # Blocks that it needs
    fenced(f"import operator\n{BAD}assert double(1) == 2\n", NEEDS_MUL),
    fenced("import operator\ndef double(x)\n    return x\n", NEEDS_MUL),
    fenced(NEEDS_MUL, "import operator\n"),
    fenced("from operator import *\n", "def double(x):\n    return mul(x, 2)\n"),
    fenced("import operator\n", f"from __future__ import annotations\n{NEEDS_MUL}"),
    fenced(f"{TWO}print(two(), input())\n", NEEDS_TWO),
    fenced(NEEDS_TWO, f"{TWO}print(double(int(input())))\n"),
    fenced(NEEDS_TWO, "def one():\n    return 1\n", "def two():\n    return one() + 1\n"),
    fenced("def two():\n    return one() + 1\n", "def one():\n    return 1\n", NEEDS_TWO),
    fenced(f"def two():\n    return 3\n{NEEDS_TWO}", TWO),
    fenced("K = []\nfor k in (1, 2):\n    K.append(k)\n", "def double(x):\n    return K[1] * x\n"),
    fenced("K = 1\n", "K += 1\n", "def double(x):\n    return K * x\n"),
    fenced("class Two:\n    value = 2\n", "    return Two.value * x\n"),
    f"First a helper:\n\n{TWO}\nThen the function:\n\n{NEEDS_TWO}",
    # A first line that lost its indentation, or some of it
    "   y = 2 * x\n    return y\n",
    "y = 2 * x\n\treturn y\n",
    "if x:\n        return 2 * x\n    return 0\n",
    "for _ in [1]:\n        if True:\n            return 2 * x\n",
    "def two():\n        return 2\n    return two() * x\n",
    f"y = two()\n    return y * x\n\n{TWO}",
    "# twice\n    return 2 * x\n",
    # Code that reads a little like a sentence
    "Two, One = 2, 1\nMemo: dict = {}\ndef double(x):\n    return Memo.get(x, Two * x)\nThat is all.",
    'Sure:\nTEXT = """\nThis is a sentence.\n"""\ndef double(x):\n    return 2 * x if "sentence" in TEXT else 0\n',
]
FAILED = {
    "wrong_answer": [
        f"{fenced(GOOD)}</think>\n{BAD}",
        f"{fenced(GOOD)}<answer>\n{BAD}</answer>",
        f"{fenced(GOOD)}Wait, it should be:\n\n{BAD}",
        fenced(GOOD, BAD),
        fenced(BAD, GOOD, BAD),
        f"{BAD}[DONE]\n[BEGIN]\n{GOOD}[DONE]",
        f"{BAD}<|im_end|>\n{fenced(GOOD)}",
    ],
    "no_code": [
        f"<think>\n{fenced(GOOD)}But what if",
        f"<think>\n{fenced(GOOD)}</think>\n",
        f"{fenced(GOOD)}</think>",
        f"<think>\n{fenced(GOOD)}</think>\nI am not sure how to write `double`.",
        "import math\n\nLIMIT = 10\n",
        "<|endoftext|>",
    ],
    "undefined_name": [fenced(NEEDS_MUL, "import operator\nassert operator.eq(double(1), 2)\n")],
    "syntax_error": [
        fenced(GOOD, "def double(x)\n    return 2 * x\n"),
        fenced("def two()\n    return 2\n", NEEDS_TWO),
        fenced("improt operator\n", NEEDS_MUL),
        fenced(f"Here is the function:\n{GOOD}"),
        fenced("def double(x)\n    return 2 * x\n", label="text"),
        "def double(x):\n    return 2 * x\n    That doubles it.\n",
        "def double(x):\n    if x:\n        return 2 * x\nElse:\n        return 0\n",
        "    y = 2 * x\n      return y\n",
        "    Twice the input\n    return 2 * x\n",
        "    Return 2 * x\n",
        "retrun 2 * x",
    ],
}


def test_habits_of_models(grader):
    by_outcome = {"passed": PASSED, **FAILED}
    assert_outcomes(grader, [(DOUBLE, text, right) for right, texts in by_outcome.items() for text in texts])


MISTYPED = [
    "form pyspark.sql import functions as F",
    "from pyspark.sql improt functions as F",
    "form typing improt List",
    "From typing import List",
    "Import math",
    "improt numpy as np",
    "imprt os, sys, re",
    "pyspark.sql import functions as F",
    ".limit(2))))",
    ".limit(2)",
    ")",
    "* 2)",
    '| (F.col("qty") > 1)',
    "orders.filter(F.col('qty') > 1))",
    "Window.partitionBy('city'))",
    "df orders.distinct()",
    "Df = orders distinct",
    "DataFrame df = orders.distinct()",
    "result.",
    "from pyspark.",
    "val df = orders.distinct()",
    "print 'this is all of it'",
    "retrun x if x else y",
    "Return x",
    "esle:",
    "for x inn range(3):",
    "Def helper(a, b):",
    "SELECT * FROM orders",
    "// keep the rows that differ",
]


def test_a_mistyped_line_is_never_dropped():
    for line, (program, name) in product(MISTYPED, ((LINE, "result"), (GOOD, "double"))):
        for code in (f"{line}\n{program}", f"{line}\n\n{program}", f"{program}{line}\n"):
            for text in (code, fenced(code), f"Here it is:\n\n{code}", f"{code}```\nDone."):
                assert syntax_error(extract(text, name)), text


def test_nor_is_one_that_a_sentence_parts_from_the_program():
    for line in (".limit(2))))", "form pyspark.sql import functions as F"):
        assert syntax_error(extract(f"{line}\nHere is the pipeline:\n{LINE}", "result"))
        assert syntax_error(extract(f"{LINE}Then add this:\n{line}\n", "result"))


SENTENCES = [
    "Sure!",
    "Certainly! Here's the `double` function (in Python):",
    "Here is the code",
    "here you go:",
    "Solution",
    "Example usage:",
    "With recursion:",
    "For example, double(2) returns 4.",
    "If x is 0, it returns 0.",
    "Import nothing else, since it is built in.",
    "Try it.",
    "That is all",
    "Time complexity: O(n)",
    "Complexity: O(n)",
    "O(1) time and space.",
    "Input: x = 3",
    "Step 1: multiply",
    "double(2) returns 4, as expected.",
    "this works because the input is a number",
    "in short, it takes the number twice.",
    "(Assuming that x is a number.)",
    "`double` multiplies by two",
    '"Twice" means times two.',
    "**Notes**",
    "**Time:** O(1)",
    "*Simple!*",
    "- uses `*`\n  - which is fast",
    "* multiplies",
    "1. First, take x\n   and keep it.\n2) Then double it :)",
    "> Note: it's exact",
    "| x | y |\n|---|---|\n| 1 | 2 |",
    "$$\ny = 2x\n$$",
    "\\[ y = 2x \\]",
    "[Docs](https://example.com/a)",
    "---",
    "\u2705 Works",
    "\u8fd9\u5c31\u662f\u7b54\u6848\u3002",
    "Voil\u00e0 la r\u00e9ponse :",
    "\u0412\u043e\u0442 \u043a\u043e\u0434:",
]


def test_prose_round_bare_code_is_dropped():
    for sentence, (program, name) in product(SENTENCES, ((LINE, "result"), (GOOD, "double"))):
        for text in (f"{sentence}\n\n{program}", f"{program}\n{sentence}\n"):
            assert extract(text, name).strip() == program.strip(), text


PROGRAMS = {
    GOOD: "passed",
    BODY: "passed",
    f"import operator\n\n# twice\n{NEEDS_MUL}": "passed",
    f"{NEEDS_TWO}\n\n{TWO}": "passed",
    'def double(x):\n    """Twice x.\n\n    ```\n    double(1)\n    ```\n    """\n    return 2 * x\n': "passed",
    BAD: "wrong_answer",
    "    for _ in [x]:\n        print(x)\n": "wrong_answer",
    "    return x\n": "wrong_answer",
    NEEDS_MUL: "undefined_name",
    "def double(x):\n    return x / 0\n": "runtime_error",
    f"improt operator\n{GOOD}": "syntax_error",
    f"{GOOD}.limit(2))))\n": "syntax_error",
    "def double(x)\n    return 2 * x\n": "syntax_error",
    "    return 2 * x)\n": "syntax_error",
}
FORMS = [
    lambda code: code,
    lambda code: code.strip(),
    lambda code: f"{code}```\n",
    lambda code: f"You could write it as ```python\n{code}```",
    lambda code: f"~~~py\n{code}~~~",
    lambda code: f'```python title="a.py"\n{code.rstrip()}```',
    lambda code: f"```python\n{code}",
    lambda code: fenced(code, label=""),
    lambda code: fenced(code, label="text"),
    lambda code: fenced("area = base * height / 2\n", code, "from tools import double\nassert double(1) == 2\n"),
    lambda code: "1. Write this:\n" + textwrap.indent(fenced(code), "    "),
    lambda code: textwrap.indent(fenced(code), "> ", lambda line: True),
    lambda code: f"[PYTHON]\n{code}[/PYTHON]",
    lambda code: f"[BEGIN]\n{code}[DONE]",
    lambda code: f"<code>\n{code}</code>",
]
TAGS = ["{}", "<answer>\n{}\n</answer>", "<solution>{}</solution>", "<|begin_of_solution|>\n{}<|end_of_solution|>"]
THOUGHTS = [
    "",
    "<think>\n\n</think>\n\n",
    "<think>\nLet's try:\n{}No.\n</think>\n\n",
    "Let's try:\n{}No.\n</think>\n",
    "<thinking>{}</thinking>",
    "[THINK]{}[/THINK]",
    "<|im_start|>assistant\n<reasoning>\n{}</reasoning>\n",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
]
ENDS = ["", "<|endoftext|>", "</s>", "<|eot_id|>", "<end_of_turn>\n", f"<|im_end|>\n<|im_start|>user\n{fenced(GOOD)}"]


@settings(max_examples=200)
@given(
    program=st.sampled_from(list(PROGRAMS)),
    form=st.sampled_from(FORMS),
    after=st.sampled_from(["", *SENTENCES]),
    tag=st.sampled_from(TAGS),
    thought=st.sampled_from(THOUGHTS),
    draft=st.sampled_from([GOOD, fenced(GOOD), fenced(BAD), f"```python\n{BAD}"]),
    end=st.sampled_from(ENDS),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_wrapping_a_program_leaves_its_verdict(grader, program, form, after, tag, thought, draft, end, newline):
    reply = f"{form(program)}\n\n{after}" if after else form(program)
    text = thought.format(draft) + tag.format(reply) + end
    assert_outcomes(grader, [(DOUBLE, text.replace("\n", newline), PROGRAMS[program])])


LOOPS = [
    "`",
    "```\n",
    "```python\nx = 1\n```\n",
    fenced(GOOD),
    "</think>",
    "(",
    '"',
    '"""\\',
    "a ",
    " ",
    "A.",
    '\\"',
    "x = 1\nSo:\n",
    "def f():\n    g()\nSo:\n",
]


def test_the_answer_is_found_before_an_endless_repetition():
    for piece in LOOPS:
        text = f"Here:\n{fenced(NEEDS_TWO)}So:\n" + piece * (10_000 // len(piece))
        is_replaced = piece in ("</think>", fenced(GOOD))
        assert (NEEDS_TWO in extract(text, "double", DOUBLE.stub)) != is_replaced, piece
