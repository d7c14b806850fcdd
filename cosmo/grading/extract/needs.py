"""What the answer needs from a reply's other blocks: imports, helpers, constants and earlier steps.

The answer's own block is kept whole. From the others come only the statements that give it a name which it reads, so
an illustration, a rejected draft or a file of tests stays out.
"""

import ast
import builtins
import re
import symtable
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

from cosmo.grading.extract.answer import Goal
from cosmo.grading.extract.blocks import Block, Place
from cosmo.grading.extract.prose import is_stray
from cosmo.grading.extract.syntax import code_lines, dedent, parse, statements, syntax_error

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
# Statements whose effect no name shows.
_SET_UP = re.compile(r"from [\w.]+ import \*|import \w+\.[\w.]+\s*$|\w+\.(conf\.set|setrecursionlimit)\(")
# Spark's views and registered functions have names of their own, which SQL reads.
_SETS_IN_SQL = re.compile(r"(?i)(?:(?:create\w*View|udf\.register)\(\W|\bTEMP(?:ORARY)? VIEW )(\w+)")
_READS_SQL = re.compile(r"\.(sql|table|selectExpr|expr)\(|(?i:\bSELECT\s)")
_FUTURE = re.compile(r"(?m)^from __future__ import .*\n?")


@dataclass
class Statement:
    text: str
    node: ast.stmt | None = None  # if it compiles
    reads: set[str] = field(default_factory=set)
    sets: set[str] = field(default_factory=set)
    changes: set[str] = field(default_factory=set)  # names whose earlier value may still matter after it


def with_needs(answer: Block, blocks: list[Block], goal: Goal) -> str:
    program = goal.program(answer.code)
    if len(blocks) == 1 or syntax_error(program):
        return program
    index = blocks.index(answer)
    own = _read(program)
    earlier = [statement for block in blocks[:index] for statement in _offered(block, goal)]
    later = _later(blocks[index + 1 :], own, goal)

    # A helper that is defined again after the answer has been corrected.
    defined = {name for statement in earlier + own for name in statement.sets}
    helpers = {name for statement in own for name in statement.reads & defined}
    corrections = [s for s in later if isinstance(s.node, _DEFINITIONS) and s.sets & (helpers - {goal.name})]
    before = _needed(later + earlier, _wanted(own + corrections, goal))
    after = [statement.text for statement in corrections] + _strays(blocks, answer)
    if not before and not after:
        return program
    parts = [*_FUTURE.findall(program), *before, _FUTURE.sub("", program), *after]  # those imports must come first
    return "".join(part.rstrip() + "\n" for part in parts)


def _needed(offered: list[Statement], wanted: set[str]) -> list[str]:
    """Walk back from the answer, taking the nearest statement that sets each wanted name, and what that one reads."""
    taken: set[int] = set()
    found = True
    while found:  # a function may call one that is defined further down, which takes another pass
        found = False
        for index in reversed(range(len(offered))):
            statement = offered[index]
            if index not in taken and (wanted & (statement.sets | statement.changes) or _is_set_up(statement)):
                taken.add(index)
                wanted = (wanted - statement.sets) | _unset([statement]) | statement.changes
                found = found or isinstance(statement.node, _DEFINITIONS)
    return [offered[index].text for index in sorted(taken)]


def _is_set_up(statement: Statement) -> bool:
    return isinstance(statement.node, (ast.Expr, *_IMPORTS)) and bool(_SET_UP.match(statement.text))


def _wanted(program: list[Statement], goal: Goal) -> set[str]:
    return _unset(program) | goal.for_tests.difference(*(statement.sets for statement in program))


def _unset(program: list[Statement]) -> set[str]:
    """The names that a program reads without having set them. A function reads its names only when it is called."""
    wanted: set[str] = set()
    known: set[str] = set()
    for statement in program:
        if not isinstance(statement.node, _DEFINITIONS):
            wanted |= statement.reads - known
        known |= statement.sets
    return wanted | {name for statement in program for name in statement.reads - known}


def _later(blocks: list[Block], own: list[Statement], goal: Goal) -> list[Statement]:
    """After the answer come examples and tests, and only now and then something that it left out."""
    missing = _wanted(own, goal)
    is_function = any(goal.is_function_in(statement.text) for statement in own)
    found = []
    for block in blocks:
        offered = _offered(block, goal)
        uses_answer = re.search(rf"\b{re.escape(goal.name)}\b", "\n".join(code_lines(block.code)))
        has_helper = any(isinstance(s.node, _DEFINITIONS) and s.sets & missing for s in offered)
        if has_helper or not uses_answer:
            # A pipeline has run by then, so a later assignment can only be sample data.
            found += [s for s in offered if is_function or isinstance(s.node, _DEFINITIONS + _IMPORTS)]
    return [statement for statement in found if not _is_set_up(statement)]


def _offered(block: Block, goal: Goal) -> list[Statement]:
    code = dedent(block.code)
    is_body = goal.is_defined_by(goal.program(block.code)) and not goal.is_defined_by(code)
    if block.place is Place.INLINE or (is_body and syntax_error(code)):
        return []
    found = _read(code)
    if block.place is not Place.FENCED:  # what does not compile there may not be meant as Python
        found = [statement for statement in found if statement.node or is_stray(statement.text.partition("\n")[0])]
    # `table[0] = 1` builds on an assignment beside it. On its own, or on a module, such a line is an illustration.
    assigned = {name for statement in found if not isinstance(statement.node, _IMPORTS) for name in statement.sets}
    for statement in found:
        if statement.node and not isinstance(statement.node, _DEFINITIONS):
            statement.changes |= set(_altered(statement.node)) & assigned
    return found


def _strays(blocks: list[Block], answer: Block) -> list[str]:
    """In a reply with no fences, a sentence between a mistyped line and the answer does not excuse that line."""
    if any(block.place not in (Place.BARE, Place.INLINE) for block in blocks):
        return []
    firsts = [code_lines(block.code)[0].strip() for block in blocks if block.place is Place.BARE]
    return [line for line in firsts if is_stray(line) and line not in answer.code]


def _read(code: str) -> list[Statement]:
    return [_statement(text) for text in statements(code) if code_lines(text)]


def _statement(text: str) -> Statement:
    tree = parse(text)
    if not tree or not tree.body or syntax_error(text):
        return Statement(text, sets=_meant_to_set(text))
    node = tree.body[0]
    with warnings.catch_warnings(action="ignore"):
        table = symtable.symtable(text, "<program>", "exec")
    symbols = table.get_symbols()
    reads = {symbol.get_name() for symbol in symbols if symbol.is_referenced()} | set(_globals_read(table))
    names = {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}
    views = {f"sql:{name}" for name in _SETS_IN_SQL.findall(text)}
    if _READS_SQL.search(text):
        reads |= {f"sql:{word}" for word in re.findall(r"\w+", text)} - views
    if isinstance(node, _DEFINITIONS + _IMPORTS):
        return Statement(text, node, reads, sets=names)
    names -= set(dir(builtins))  # an illustration such as `sum = a + b` does not replace the built-in
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr):
        return Statement(text, node, reads, sets=names | views)
    if isinstance(node, ast.AugAssign):
        return Statement(text, node, reads | names, changes=names)
    return Statement(text, node, reads, changes=names | views)  # a loop or an `if` may leave a name as it was


def _globals_read(table: symtable.SymbolTable) -> Iterator[str]:
    for scope in table.get_children():
        yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global())
        yield from _globals_read(scope)


def _meant_to_set(broken: str) -> set[str]:
    """A mistyped statement that the answer needs is part of the program, and gives it its syntax error."""
    line = broken.strip().partition("\n")[0]
    if re.match(r"(import|from) ", line) or (is_stray(line) and "(" not in line):
        return set(re.findall(r"(\w+) *(?:,|$)", line))
    target = re.match(r"\w+ +(\w+) *[(:]|(\w+) *=(?!=)", line)
    return {target[1] or target[2]} if target else set()


def _altered(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        match node:
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name)))):
                yield name
            case ast.Subscript(ast.Name(name), ctx=ast.Store()) | ast.Attribute(ast.Name(name), ctx=ast.Store()):
                yield name
