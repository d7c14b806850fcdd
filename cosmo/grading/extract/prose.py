"""Telling a sentence from a line of code.

Failing to parse does not make a line prose, since syntax errors are what the paper counts. A line is prose only if it
reads as Markdown or as a sentence, and is not one typing slip away from Python.
"""

import difflib
import keyword
import re

from cosmo.grading.extract.syntax import QUOTED, parse

SPAN = re.compile(r"(?<!`)(`{1,3})([^`\n]+)\1")  # code within a sentence
_TYPE = r"(int|float|str|bool|list|dict|set|tuple|[A-Z][\w.]*)(\[.*\])?"
_CODE = re.compile(
    r"(async +)?def +\w+ *\(|class +\w+ *[(:]|import +\w|from +[\w.]+ +import\b|@\w|\.\w+\("
    rf"|[\w.]+(\[.*\])?(, *[\w.]+)*(: *{_TYPE})? *[-+*/|&]?=(?!=)"
)
_LAYOUT = re.compile(r"([-*_=] *){3,}|\|.*\||\$\$.*|\\[\[\]()].*|</?\w+ ?/?>|<summary>.*|python|\[/?[A-Z]{3,}\]")
# A bullet, a number, a quotation, emphasis, a link, an emoji, or a script other than Latin.
_MARK = re.compile(r"[-*] +|\d+[.)] +|>+ |\*\*?(?=\S.*\*)|_(?=[A-Z].* .*_$)|(?=\[[^\]]+\]\(http)|[^\x00-\u024f]")
_WORD = r"[^\W\d_]+(?:['\u2019-][^\W\d_]+)*"
_OPENS_SENTENCE = re.compile(rf"\(?{_WORD}([,:;.!?\u2026]+( |$)|( +{_WORD})*$| +\S+ +\S| +\S+[:.!?]$|[^\x00-\u024f])")
_ONLY_WORDS = re.compile(rf"{_WORD}([,:!.]? +{_WORD})*")
_OPENING_KEYWORDS = (
    *("import", "from", "def", "class", "return", "yield", "raise", "assert", "global"),
    *("if", "elif", "else", "for", "while", "with", "try", "except", "finally"),
)
_LONGEST_LINE = 2000  # characters that are read of it; a model that is stuck may write a hundred times as many
_LONGEST_SLIP = 200  # a longer line is a paragraph


def is_prose(line: str) -> bool:
    line = line.strip()[:_LONGEST_LINE]
    if _CODE.match(line) or line.startswith(("#", "//", "SELECT ")):
        return False
    if _LAYOUT.fullmatch(line):
        return True
    words = SPAN.sub("Code", line)
    mark = _MARK.match(words)
    if mark:
        rest = words[mark.end() :]
        return _is_balanced(rest) or _is_sentence(rest)
    return _is_sentence(words) and not _is_mistyped(line)


def is_code(line: str) -> bool:
    """Whether a line was surely meant as code. Some lines are neither that nor surely prose."""
    return bool(_CODE.match(line.strip())) or is_stray(line)


def is_stray(line: str) -> bool:
    """A step cut loose from its chain, or a statement with a misspelt keyword."""
    return bool(re.match(r"\s*\.\w+\(", line)) or _is_mistyped(line.strip())


def _is_sentence(line: str) -> bool:
    bare = re.sub(rf"(?<!\w)({QUOTED})|#.*", "0", line)  # strings and comments hold words in code too
    run = _longest_run_of_names(bare)
    if bare.endswith(".") and (run >= 2 or re.search(r" [a-z]+ [a-z]+\.$", bare)):
        return True
    first = re.split(r"\W", line.lstrip("("), maxsplit=1)[0]
    if keyword.iskeyword(first) or re.match(r"\w+ \w+ = ", line):  # `DataFrame df = ...`
        return False
    if first[:1].isupper() and _OPENS_SENTENCE.match(line):
        return _is_balanced(line) or run >= 3
    # In lower case it takes more, since a few words may be a statement with slips in it: `form x improt y`.
    if bare.endswith((":", "!", "?")) and " " in bare and _ONLY_WORDS.fullmatch(bare[:-1]):
        return True
    return run >= 5


def _longest_run_of_names(line: str) -> int:
    """Python never has two names side by side."""
    longest = run = 0
    for word in line.split():
        is_name = re.fullmatch(rf"{_WORD}[.:!?]?", word) and not keyword.iskeyword(word)
        run = run + 1 if is_name else 0
        longest = max(longest, run)
    return longest


def _is_balanced(line: str) -> bool:
    return all(line.count(opening) == line.count(closing) for opening, closing in ("()", "[]", "{}"))


def _is_mistyped(line: str) -> bool:
    """Whether mending the keyword that opens the line would make it Python, as with `form x import y`."""
    first = re.match(r"[A-Za-z]+", line)
    if not first or len(line) > _LONGEST_SLIP or _is_statement(line):
        return False
    if first[0].istitle() and re.fullmatch(r"[A-Za-z ]+:", line):  # a heading, such as "With recursion:"
        return False
    rest = line[first.end() :]
    meant = difflib.get_close_matches(first[0].lower(), _OPENING_KEYWORDS, cutoff=0.66)
    return any(_is_statement(word + rest) for word in meant)


def _is_statement(line: str) -> bool:
    """A line that opens or continues a compound statement needs the rest of one in order to parse."""
    forms = (line, f"{line} pass", f"if 0: pass\n{line} pass", f"try: pass\n{line} pass", f"{line} pass\nfinally: pass")
    return any(parse(form) for form in forms)
