"""Finding the program in a model's output, in four stages:

1. `tags` takes off reasoning, answer tags and end tokens.
2. `blocks` finds the code: in Markdown fences, and between the sentences that `prose` recognises.
3. `answer` picks the block that answers the task, and joins a bare body to the prompt's function.
4. `needs` adds what that block needs from the others.

Nothing here runs code, so no choice depends on a test's result. Mistyped or cut-off code is never repaired.
"""

from cosmo.grading.extract import tags
from cosmo.grading.extract.answer import Goal, choose, closest_attempt
from cosmo.grading.extract.blocks import bare_blocks, find_blocks
from cosmo.grading.extract.needs import with_needs
from cosmo.grading.extract.prose import is_prose
from cosmo.grading.extract.syntax import parse, syntax_error

__all__ = ["extract", "parse", "syntax_error"]


def extract(text: str, name: str, stub: str = "", for_tests: frozenset[str] = frozenset()) -> str:
    """The program in `text`, or '' if there is none.

    `name` is what the program has to define. `stub` is the prompt's unfinished function, which a bare body continues.
    `for_tests` are other names that the tests expect of the program, such as a class whose objects they pass in.
    """
    goal = Goal(name, stub, for_tests)
    programs = [_extract(turn, goal) for turn in tags.turns(text)]
    return next(filter(goal.is_defined_by, programs), programs[0])


def _extract(text: str, goal: Goal) -> str:
    program = goal.program(text)
    if parse(program):  # so whatever looks like a tag or a fence is part of a string or a comment
        has_prose = any(is_prose(line) for line in text.split("\n") if line[:1].strip())  # "Time: O(n)" parses too
        if goal.is_defined_by(program) and not has_prose:
            return program
        blocks = bare_blocks(text)
    else:
        tagged, whole = tags.answers(tags.reply(text))
        blocks = find_blocks(tagged)
        if not choose(blocks, goal):
            blocks = find_blocks(whole)
    answer = choose(blocks, goal)
    return with_needs(answer, blocks, goal) if answer else closest_attempt(blocks, goal)
