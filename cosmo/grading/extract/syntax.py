"""Reading Python that may be broken, without running it."""

import ast
import re
import warnings

TRIPLE_QUOTED = r'"""(?s:\\.|[^\\])*?"""' + r"|'''(?s:\\.|[^\\])*?'''"
QUOTED = r'(?<!\\)"(?:\\.|[^"\\\n])*+"' + r"|(?<!\\)'(?:\\.|[^'\\\n])*+'"
_TOKEN = re.compile(rf"{TRIPLE_QUOTED}|{QUOTED}|#.*|\\\n|(?P<open>[(\[{{])|(?P<close>[)\]}}])|(?P<end>\n)")
_CONTINUES = re.compile(r"\s|#|(else|elif|except|finally)\b")


def syntax_error(code: str) -> str:
    """Why `code` does not compile, or '' if it does."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(code, "<program>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return f"{type(error).__name__}: {error.msg}"
    except (ValueError, RecursionError, MemoryError, OverflowError) as error:
        return f"SyntaxError: {type(error).__name__} while parsing"
    return ""


def parse(code: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def code_lines(code: str) -> list[str]:
    """The lines that are neither blank nor comments."""
    return [line for line in code.split("\n") if line.strip() and not line.lstrip().startswith("#")]


def margin(line: str) -> str:
    return line.removesuffix(line.lstrip())


def dedent(code: str) -> str:
    """Without the margin that its lines share. Unlike `textwrap.dedent`, this leaves other code exactly as it is."""
    lines = code_lines(code)
    first = margin(lines[0]) if lines else ""
    if not first or not all(line.startswith(first) for line in lines):
        return code
    return "\n".join(line.removeprefix(first) for line in code.split("\n"))


def logical_line_end(code: str, start: int) -> int:
    """Where the line at `start` ends for Python: after the first line break outside strings and brackets."""
    depth = 0
    for token in _TOKEN.finditer(code, start):
        depth += bool(token["open"]) - bool(token["close"])
        if token["end"] and depth <= 0:
            return token.end()
    return len(code)


def statements(code: str) -> list[str]:
    """The text of each top-level statement. Unlike the parser, this can find the sound ones beside a broken one."""
    found: list[list[str]] = []
    start = 0
    while start < len(code):
        end = logical_line_end(code, start)
        line = code[start:end]
        if found and (_CONTINUES.match(line) or found[-1][-1].startswith("@")):
            found[-1].append(line)
        else:
            found.append([line])
        start = end
    return ["".join(lines) for lines in found]
