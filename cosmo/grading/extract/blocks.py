"""Splitting a reply into blocks of code.

A CommonMark parser will not do here. Models open and close fences mid-line, close one that the prompt opened, and put
fences inside docstrings, so finding a fence takes a scanner that knows Python's strings.
"""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto

from cosmo.grading.extract.prose import SPAN, is_code, is_prose
from cosmo.grading.extract.syntax import QUOTED, TRIPLE_QUOTED, code_lines, logical_line_end

_FENCE = r"(?P<fence>(?<!`)`{3,}+|(?<!~)~{3,}+)"
_LABEL = r"(?P<label>[\w+#-]*+)"
# Each pattern matches what may hide a fence as well as a fence, so that a search steps over the former.
_OUTSIDE = re.compile(
    rf"(?:^[ \t]*+|= |\()[rf]?(?:{TRIPLE_QUOTED})|(?<!`)```[^`\n]++```"
    rf"|{_FENCE}[ \t]*+[{{.]*+{_LABEL}(?P<rest>[^`\n]*+)$",
    re.MULTILINE,
)
_INSIDE = re.compile(rf"{TRIPLE_QUOTED}|{QUOTED}|#.*?(?=(?<!`)`{{3,}}$|$)|{_FENCE}{_LABEL}", re.MULTILINE)
_PYTHON = re.compile(r"|i?python[\d.]*|py\d?|pyspark|spark", re.IGNORECASE)


class Place(Enum):
    BARE = auto()
    FENCED = auto()
    UNCLOSED = auto()  # in a fence that the reply never closes, so perhaps cut off
    OTHER_LABEL = auto()  # in a fence that is labelled as something other than Python
    INLINE = auto()  # within a sentence


@dataclass(frozen=True, eq=False)
class Block:
    code: str
    place: Place


def find_blocks(text: str) -> list[Block]:
    blocks: list[Block] = []
    position = 0
    while opening := _next_opening(text, position):
        outside = text[position : opening.start()]
        blocks += bare_blocks(outside)
        if position == 0 and _closes_prompts_fence(opening, outside):
            position = opening.end()
        else:
            inside, position = _fenced(text, opening)
            blocks += inside
    blocks += bare_blocks(text[position:])
    return [block for block in blocks if code_lines(block.code)]


def bare_blocks(text: str) -> list[Block]:
    """The runs of lines between sentences, and any code within those sentences."""
    blocks: list[Block] = []
    start = position = 0
    in_code = False
    while position < len(text):
        line = _line_at(text, position)
        after = position + len(line) + 1
        if not code_lines(line):
            position = after
        elif is_prose(line) and not _interrupts(line, _line_at(text, after), in_code):
            blocks += [Block(text[start:position], Place.BARE), *_inline_blocks(line)]
            start = position = after
            in_code = False
        else:
            position = logical_line_end(text, position)  # nothing inside a string or brackets is prose
            in_code = True
    blocks.append(Block(text[start:], Place.BARE))
    return [block for block in blocks if code_lines(block.code)]


def _line_at(text: str, start: int) -> str:
    end = text.find("\n", start)
    return text[start:] if end < 0 else text[start:end]


def _interrupts(sentence: str, next_line: str, in_code: bool) -> bool:
    """A sentence in the middle of a function is a comment that lacks its `#`, and so a syntax error."""
    body_follows = next_line[:1].isspace() and bool(next_line.strip()) and not is_prose(next_line)
    if sentence[0].isspace():
        return in_code or body_follows
    return in_code and body_follows


def _inline_blocks(sentence: str) -> list[Block]:
    spans = [re.sub(r"^python ", "", span[2]) for span in SPAN.finditer(sentence)]
    after_colon = sentence.partition(": ")[2]
    is_alone = SPAN.fullmatch(sentence.strip())
    found = [span for span in spans if is_alone or is_code(span) or span.startswith("return ")]
    if is_code(after_colon):
        found.append(after_colon)
    return [Block(code, Place.INLINE) for code in found]


def _next_opening(text: str, position: int) -> re.Match[str] | None:
    for found in _OUTSIDE.finditer(text, position):
        # In the middle of a line, a fence that has more than a label after it is only being talked about.
        if found["fence"] and (not found["rest"].strip() or not _before_on_line(text, found).strip(" \t>")):
            return found
    return None


def _before_on_line(text: str, found: re.Match[str]) -> str:
    return text[text.rfind("\n", 0, found.start()) + 1 : found.start()]


def _closes_prompts_fence(first_fence: re.Match[str], lead: str) -> bool:
    lines = code_lines(lead)
    return not first_fence["label"] and any(map(_is_unlike_prose, lines)) and not is_prose(lines[-1])


def _is_unlike_prose(line: str) -> bool:
    return is_code(line) or line.split()[0] in ("return", "yield") or (line[0].isspace() and not is_prose(line))


def _fenced(text: str, opening: re.Match[str]) -> tuple[list[Block], int]:
    """What a fence holds, and where the reply goes on."""
    label, start = opening["label"], opening.end() + 1
    if is_code(label + opening["rest"]):  # the code starts on the fence's own line
        label, start = "", opening.start("label")
    elif re.match(r" +(def|import|from|return|\w+ =) ", opening["rest"]):
        start = opening.start("rest") + 1
    # A shorter fence closes too: where one is meant to nest, it lies in a string.
    fences = (found for found in _INSIDE.finditer(text, start) if found["fence"])
    closing = next((found for found in fences if found["fence"][0] == opening["fence"][0]), None)
    code = _without_margin(text[start : closing.start() if closing else None], _before_on_line(text, opening))
    place = Place.FENCED if _PYTHON.fullmatch(label) else Place.OTHER_LABEL
    if closing:
        reopens = closing["label"]  # the model began a new block without closing this one
        return [Block(code, place)], closing.start() if reopens else closing.end()
    if place is Place.FENCED:
        place = Place.UNCLOSED
    # With no closing fence to say where the code ends, sentences may follow it.
    return [replace(block, place=place) for block in bare_blocks(code) if block.place is Place.BARE], len(text)


def _without_margin(code: str, before_fence: str) -> str:
    """A fence in a list or a quotation has a margin, which its lines share."""
    margin = re.sub(r"[-*\d.)]", " ", before_fence)
    lines = code.split("\n")
    if margin.strip(" \t>") or not all(line.startswith(margin) for line in lines if line.strip(" \t>")):
        return code
    return "\n".join(line[len(margin) :] for line in lines)
