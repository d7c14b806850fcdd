"""The markers that models put round a reply: special tokens, reasoning blocks and answer tags."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

_START = re.compile(
    r"(\s*(<s>|<bos>|<\|begin_of_text\|>|<\uff5cbegin\u2581of\u2581sentence\uff5c>|<\|im_start\|>assistant\n"
    r"|<\|start_header_id\|>assistant<\|end_header_id\|>|<\|assistant\|>|<start_of_turn>model\n))*"
)
_END = re.compile(
    r"</s>|<(eos|eot|pad|end_of_turn|file_sep)>|<\uff5cend\u2581of\u2581sentence\uff5c>"
    r"|<\|(endoftext|end_of_text|end_of_turn\w*|im_end|im_start|eos|eot|eo[tm]_id|return|user|file_sep\w*|fim_\w+)\|>"
    r"|<\|end\|>(?!\s*<\|start\|>assistant)",  # gpt-oss also ends its reasoning with this one
    re.IGNORECASE,
)
_THOUGHT = r"(seed:)?(think|thinking|thought|thoughts|reasoning|reflection|analysis|scratchpad)"
_THOUGHT_TAG = re.compile(
    rf"(?P<opens><{_THOUGHT}>|\[THINK\]|\u25c1think\u25b7|<\|begin_of_thought\|>|<\|channel\|>analysis)"
    rf"|</{_THOUGHT}>|\[/THINK\]|\u25c1/think\u25b7|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>|assistantfinal",
    re.IGNORECASE,
)
_ANSWER = r"(answer|final_answer|final|solution|response)"
_ANSWER_TAG = re.compile(
    rf"(?P<opens><{_ANSWER}>|<\|begin_of_(solution|box)\|>"
    # HTML also puts <code> round a word in a sentence, so these count only where they start a line or follow a tag.
    r"|(^|(?<=>))(<(pre|code|python)( [^<>\n]*)?>|(?-i:\[(PYTHON|CODE|ANSWER|BEGIN)\])))"
    rf"|</({_ANSWER}|code|python|pre)>|<\|end_of_(solution|box)\|>|(?-i:\[/(PYTHON|CODE|ANSWER)\])",
    re.IGNORECASE | re.MULTILINE,
)
# It ends an answer in MBPP's few-shot prompt, on a line of its own or after the code, where a list could not follow.
_DONE = re.compile(
    r"""(^ ?|(?<=[\w)\]"'])(?<!\breturn)(?<!\byield)(?<!\bin)(?<!\belse) )\[DONE\](?= *($|<))""", re.MULTILINE
)
_QUOTES = [re.compile(mark) for mark in ('"', r"(?<!\w\w)'|'(?!\w)", r"(?<!`)`(?!`)")]  # no apostrophes, no fences
_BREAK = "\n\n---\n\n"  # a Markdown rule, which keeps the code on either side of it apart
_MOST_TAGS = 100  # a model that is stuck may repeat one for thousands of lines


class _Part(NamedTuple):
    """The text between two tags."""

    text: str
    opened: bool  # it follows an opening tag
    closed: bool  # a closing tag follows it


def turns(text: str) -> list[str]:
    """A model that was shown examples may repeat them before its answer, and make up more after it."""
    text = _without_lone_space(text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    edges = [0, *(edge for tag in _tags(_DONE, text) for edge in tag.span()), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def reply(text: str) -> str:
    """What the model said outside its reasoning, up to its end token. Reasoning that never ends leaves no reply."""
    text = _START.sub("", text, count=1)
    end = next(_tags(_END, text), None)
    parts = _parts(_THOUGHT_TAG, text[: end.start()] if end else text)
    # Either tag is enough: the prompt may have opened the block, and the output may be cut off within it.
    return _joined(part for part in parts if not part.opened and not part.closed)


def answers(text: str) -> tuple[str, str]:
    """What lies inside answer tags, and the whole text with those tags taken out."""
    parts = list(_parts(_ANSWER_TAG, text))
    return _joined(part for part in parts if part.opened), _joined(parts)


def _parts(pattern: re.Pattern[str], text: str) -> Iterator[_Part]:
    start, opened = 0, False
    for tag in _tags(pattern, text):
        yield _Part(text[start : tag.start()], opened, closed=not tag["opens"])
        start, opened = tag.end(), bool(tag["opens"])
    yield _Part(text[start:], opened, closed=False)


def _joined(parts: Iterable[_Part]) -> str:
    return _BREAK.join(_without_lone_space(part.text) for part in parts if part.text.strip())


def _without_lone_space(text: str) -> str:
    """One space after a tag, or from a tokenizer's first token, is not indentation."""
    return re.sub(r"\A (?=\S)", "", text)


def _tags(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    for tag in islice(pattern.finditer(text), _MOST_TAGS):
        if not _is_quoted(text[: tag.start()], text[tag.end() :]):
            yield tag


def _is_quoted(before: str, after: str) -> bool:
    """A program may handle these very tags, and a sentence may name one."""
    if any(before.count(mark) % 2 and after.count(mark) % 2 for mark in ('"""', "'''")):
        return True
    left, right = before.rpartition("\n")[2], after.partition("\n")[0]
    return any(len(mark.findall(left)) % 2 and len(mark.findall(right)) % 2 for mark in _QUOTES)
