"""A question for a Python function. The examples in its docstring are run, and their values are its result."""

import ast
import doctest
import textwrap
from dataclasses import dataclass

from cosmo.errors import CosmoError, require
from cosmo.explore.assistant.questions import Question, Ran
from cosmo.grading.extract import parse
from cosmo.grading.grader import Grader
from cosmo.outcomes import Verdict
from cosmo.run.policy import Policy
from cosmo.tasks.code_task import CodeTask
from cosmo.tasks.prompts import Prompter
from cosmo.tasks.table_task import TableTask

_INDENT = "    "
# Follows the function in the sandbox. A table is what the sandbox can hand back, so the values come as one.
_TRY_EXAMPLES = """
def _tried(call, expected):
    value = eval(call, globals())
    return call, repr(value), expected, not expected or bool(value == eval(expected, globals()))

_rows = [_tried(call, expected) for call, expected in {examples!r}]
result = __import__("pandas").DataFrame(_rows, columns=["call", "value", "expected", "agrees"])
"""


class _Script(TableTask):
    def program(self, text: str) -> str:
        return text  # it has been picked out of the model's output already


@dataclass(frozen=True)
class FunctionQuestion(Question):
    examples: list[tuple[str, str]]  # a call, and the value that it should give or ''

    def completion(self, program: str) -> str:
        """The prompt ends where the body begins, so a whole function's imports and helpers move into its body."""
        asked = _last_function(self.task.stub)
        assert asked
        statements = ast.parse(program).body
        own = [node for node in statements if isinstance(node, ast.FunctionDef) and node.name == asked.name]
        if not own or _parameters(own[-1]) != _parameters(asked):
            raise CosmoError(f"The correction must be a whole function: def {asked.name}({ast.unparse(asked.args)}):")
        body = own[-1].body[1:] if ast.get_docstring(own[-1]) else own[-1].body
        others = [node for node in statements if node not in own]
        return textwrap.indent("\n".join(map(ast.unparse, others + body)), _INDENT)

    def run(self, text: str, grader: Grader) -> Ran:
        program = self.task.program(text)
        if not (program and parse(program)):  # nothing is run, and the error's line number is the program's own
            return super().run(text, grader)
        script = f"{self.task.preamble}{program}\n{_TRY_EXAMPLES.format(examples=self.examples)}"
        verdict, reply = grader.inspect(_Script(self.task.task_id, self.request, {}, "pandas"), script)
        rows = reply.get("rows", [])
        wrong = [f"{call} gave {value:.80}, not {expected:.80}" for call, value, expected, agrees in rows if not agrees]
        if wrong:
            verdict = Verdict("wrong_answer", wrong[0])
        return Ran(program, verdict, reply["columns"][:-1] if rows else [], [row[:-1] for row in rows])


def function_task(request: str, signature: str | None) -> CodeTask:
    """From words and a signature such as `double(x)`, or from the source of a function with only a docstring."""
    source = request
    if signature:
        words = request.replace("\\", "\\\\").replace('"""', r"\"\"\"")
        source = f"def {signature}:\n" + textwrap.indent(f'"""{words}\n"""', _INDENT)
    function = _last_function(source)
    if not function:
        require(not signature, f"A function's signature looks like double(x), and not like {signature!r}.")
        raise CosmoError("Name the tables of a pipeline, or give a function's signature, such as double(x).")
    _examples(function)  # so that a bad one is refused before any model is loaded
    lines = f"{source}\n".split("\n")
    preamble, stub = "".join(f"{line}\n" for line in lines[: function.lineno - 1]), lines[function.lineno - 1 :]
    return CodeTask(function.name, preamble, "\n".join(stub), "", function.name, test="", harness="plain", reference="")


def about_function(request: str, task: CodeTask, policy: Policy) -> FunctionQuestion:
    function = _last_function(task.stub)
    assert function
    examples = _examples(function)
    is_checked = any(expected for _, expected in examples)
    return FunctionQuestion(request, task, Prompter(policy.settings, policy.tokenizer), is_checked, examples)


def _last_function(source: str) -> ast.FunctionDef | None:
    tree = parse(source)
    last = tree.body[-1] if tree and tree.body else None
    return last if isinstance(last, ast.FunctionDef) else None


def _parameters(function: ast.FunctionDef) -> list[str]:
    return [node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)]


def _examples(function: ast.FunctionDef) -> list[tuple[str, str]]:
    try:
        found = doctest.DocTestParser().get_examples(ast.get_docstring(function) or "", "the request")
    except ValueError as error:
        raise CosmoError(f"An example cannot be read: {error}") from None
    examples = [(example.source.strip(), example.want.strip()) for example in found]
    for call, expected in examples:
        form = "An example is `>>> a call`, with its value or nothing on the next line, and then an empty line"
        require(_is_expression(call) and _is_expression(expected or "None"), f"{form}. Look at: >>> {call}")
    return examples


def _is_expression(source: str) -> bool:
    tree = parse(source)
    return bool(tree and len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr))
