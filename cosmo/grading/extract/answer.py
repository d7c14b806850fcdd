"""Which block answers the task, and the program that it makes with the prompt's function."""

import ast
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from keyword import iskeyword

from cosmo.grading.extract.blocks import Block, Place
from cosmo.grading.extract.syntax import code_lines, dedent, margin, parse, statements, syntax_error

INDENT = "    "
_MOST_QUOTED = 20  # how far back a quotation may reach, in blocks
_RETURNS = re.compile(r"\b(return|yield)\b")


@dataclass(frozen=True)
class Goal:
    name: str  # what the program has to define
    stub: str  # the prompt's unfinished function, or ''
    for_tests: frozenset[str] = frozenset()  # other names that the tests expect of it

    def is_defined_by(self, code: str) -> bool:
        """By its text, so that broken code counts too."""
        # With no function to finish, the name may be set within an `if`, a loop or a `try`.
        indent = "" if self.stub or re.search(r"(?m)^def ", code) else r"[ \t]*"
        assigned = rf"^{indent}{re.escape(self.name)} *(:[^=\n]+)?=(?!=)"
        return self.is_function_in(code) or bool(re.search(assigned, code, re.MULTILINE))

    def is_function_in(self, code: str) -> bool:
        return bool(re.search(rf"(?m)^((async +)?def|class) +{re.escape(self.name)}\b", code))

    def program(self, code: str) -> str:
        """A body goes under the prompt's function. Anything else stands alone."""
        lines = code_lines(code)
        is_lone_word = len(lines) == 1 and re.fullmatch(r"\w+ *", lines[0]) and not iskeyword(lines[0].strip())
        if not lines or is_lone_word:
            return ""
        is_indented = lines[0][0].isspace()
        dedented = dedent(code)
        if not self.stub or (is_indented and self.is_function_in(dedented) and not syntax_error(dedented)):
            return dedented
        # A body with no `return` compiles by itself too. Lines that all lie two levels below the first give it away.
        was_stripped = len(lines) > 1 and all(line.startswith(2 * INDENT) for line in lines[1:])
        if not is_indented and (self.is_defined_by(code) or not (was_stripped or syntax_error(code))):
            return code
        heads = (self.stub.rstrip(), _signature(self.stub))  # the body may be indented otherwise than the docstring
        usual = 2 * INDENT if self.stub.startswith("class ") else INDENT
        for body in _indentations(code.removeprefix("\n"), lines, usual):
            for head in heads:
                if not syntax_error(f"{head}\n{body}"):
                    return f"{head}\n{body}"
        # It is broken, and is joined in the likeliest way, so that the error which is reported is the model's own.
        if not is_indented and not re.search(r"(?m)^(return|yield)\b", code):
            return code
        body = code if is_indented else textwrap.indent(code, INDENT)
        return self.stub.rstrip() + "\n" + body.removeprefix("\n")


def choose(blocks: list[Block], goal: Goal) -> Block | None:
    """The last version, since a later one corrects an earlier one. It counts even if it has a syntax error."""
    versions = [block for block in blocks if goal.is_defined_by(goal.program(block.code))]
    if len(versions) < 2:
        return versions[0] if versions else None
    fenced = any(block.place is Place.FENCED for block in versions)
    versions = [block for i, block in enumerate(versions) if not _is_quotation(block, versions[:i], goal)]
    return max(reversed(versions), key=lambda block: _standing(block, goal, fenced))


def closest_attempt(blocks: list[Block], goal: Goal) -> str:
    """With no block that defines the name, the first that tries something. It will fail, and its error says why."""
    for block in sorted(blocks, key=lambda block: block.place is Place.BARE):
        program = goal.program(block.code)
        if block.place not in (Place.OTHER_LABEL, Place.INLINE) and program and not _stops_short(program, goal):
            return program
    return ""


def _standing(block: Block, goal: Goal, fenced: bool) -> tuple[bool, ...]:
    """What keeps a later block from replacing an earlier one, the weightiest reason first."""
    program = goal.program(block.code)
    is_broken = parse(program) is None
    is_next_step = bool(re.search(rf"(?m)^{re.escape(goal.name)} *=[ (\n]*{re.escape(goal.name)}\b", program))
    cut_off = is_broken and block.place is Place.UNCLOSED and not is_next_step
    remark = is_broken and block.place is Place.BARE and fenced  # "result = the rows that match"
    is_whole = goal.is_defined_by(dedent(block.code))
    return (
        not _is_placeholder(program, goal),
        block.place is not Place.INLINE,
        not (cut_off or remark),
        is_whole or bool(_RETURNS.search(block.code)),  # an indented example of use is no body
        block.place is not Place.OTHER_LABEL,
        is_whole,  # a few lines with a `return`, beside a whole function, are a comment on it
    )


def _is_quotation(block: Block, earlier: list[Block], goal: Goal) -> bool:
    """An explanation often walks through the answer a few lines at a time."""
    if goal.is_function_in(block.code) and _RETURNS.search(block.code):
        return False
    quoted = _bare_lines(block)
    return any(quoted in lines and quoted != lines for lines in map(_bare_lines, earlier[-_MOST_QUOTED:]))


def _bare_lines(block: Block) -> str:
    return "".join(f"\n{line.partition('  #')[0].strip()}\n" for line in code_lines(block.code))


def _is_placeholder(program: str, goal: Goal) -> bool:
    """The prompt's stub said again, a signature alone, or a definition whose content is `...`."""
    definitions = [statement for statement in statements(program) if goal.is_defined_by(statement)]
    if not definitions:
        return False
    tree = parse(definitions[-1]) or parse(f"{definitions[-1]}\n{INDENT}pass")
    match tree.body[0] if tree else None:
        case ast.FunctionDef(body=body) | ast.ClassDef(body=body):
            return all(map(_does_nothing, body))
        case ast.Assign(value=ast.Constant()):
            return True
    return False


def _does_nothing(node: ast.stmt) -> bool:
    match node:
        case ast.Pass() | ast.Expr(value=ast.Constant()) | ast.Raise():
            return True
        case ast.FunctionDef(body=body):
            return all(map(_does_nothing, body))
    return False


def _stops_short(program: str, goal: Goal) -> bool:
    """Imports, and perhaps the constants that come before a function: the output ended before its program began."""
    tree = parse(program)
    imports = (ast.Import, ast.ImportFrom)
    if not tree or not isinstance(tree.body[0], imports):
        return False
    return all(isinstance(node, imports) or (goal.stub and isinstance(node, ast.Assign)) for node in tree.body)


def _indentations(body: str, lines: list[str], usual: str) -> Iterator[str]:
    """The body as it is, then as it was if the output has been stripped, or was written with no indentation."""
    first = margin(lines[0])
    if first:
        yield body
    if first in ("", usual[1:]):  # some tokenizers drop the first space of an output
        others = [margin(line) for line in lines[1:] if margin(line)]
        for indent in (min(others, key=len, default=usual), usual):
            yield f"\n{body}".replace(f"\n{lines[0]}", f"\n{indent}{lines[0].lstrip()}", 1)[1:]
    if not first:
        yield textwrap.indent(body, usual)


def _signature(stub: str) -> str:
    tree = parse(stub)
    function = tree.body[-1] if tree and tree.body else None
    if isinstance(function, ast.FunctionDef) and len(function.body) == 1:
        return "\n".join(stub.split("\n")[: function.body[0].lineno - 1])
    return stub.rstrip()
