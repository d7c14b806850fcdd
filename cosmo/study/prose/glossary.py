"""Writes docs/glossary.md, which shares its wording with the report."""

import tomllib
from pathlib import Path

from cosmo.study.prose.words import WORDS

_HEAD = """# Glossary

<!-- Made by `make notebooks` from glossary.toml and words.toml in cosmo/study/prose/. Edit those. -->

The kit's terms, each group in the order in which they build on one another."""


def glossary() -> str:
    sections = tomllib.loads(Path(__file__).with_name("glossary.toml").read_text(encoding="utf-8"))
    sections["Experiments"] = WORDS["terms"] | sections["Experiments"]
    sections["Verdicts"] = WORDS["verdicts"]
    sections["Arms"] = {f"`{name}`": about for name, about in WORDS["arms"].items()}
    parts = [_HEAD]
    for title, terms in sections.items():
        rows = "\n".join(f"| **{term}** | {meaning} |" for term, meaning in terms.items())
        parts.append(f"## {title}\n\n| Term | Meaning |\n|---|---|\n{rows}")
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path("docs", "glossary.md").write_text(glossary(), encoding="utf-8")
