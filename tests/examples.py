"""The code that the README and the docs show, so that tests can run it as it is printed."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return [textwrap.dedent(code) for code in re.findall(rf"(?ms)^ *```{language}\n(.*?)^ *```$", text)]


def block(page, language, holding):
    """The one block of a page that holds these words."""
    (found,) = (code for code in blocks(page, language) if holding in code)
    return found
