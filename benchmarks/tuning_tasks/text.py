"""Names, labels and lines of text."""


def hashtags(post: str) -> list[str]:
    """Return the hashtags of a post, in the order in which they appear, without their leading "#". A hashtag is a
    word that starts with "#". Words are separated by spaces.

    >>> hashtags("off to #Rome with #friends")
    ['Rome', 'friends']
    """
    return [word[1:] for word in post.split() if word.startswith("#")]


def sort_name(name: str) -> str:
    """Rewrite a person's name for an index: the last word, a comma and a space, and then the other words in their
    order. A name of only one word is returned as it is.

    >>> sort_name("Ada King Lovelace")
    'Lovelace, Ada King'
    >>> sort_name("Plato")
    'Plato'
    """
    *given, last = name.split()
    return f"{last}, {' '.join(given)}" if given else last


def shorten(text: str, width: int) -> str:
    """Return the text unchanged if it has at most `width` characters. Otherwise cut it and add "..." at the end, so
    that the result has exactly `width` characters, the three dots included. The width is at least 3.

    >>> shorten("good morning", 7)
    'good...'
    """
    return text if len(text) <= width else text[: width - 3] + "..."


def count_label(count: int, noun: str) -> str:
    """Return the count and the noun, with a space between them. Add an "s" to the noun unless the count is exactly
    one. When the count is zero, write the word "no" in place of the number.

    >>> count_label(3, "file")
    '3 files'
    >>> count_label(0, "error")
    'no errors'
    """
    return f"{count or 'no'} {noun}{'' if count == 1 else 's'}"


def spoken_list(items: list[str]) -> str:
    """Join the items as in an English sentence: commas between them, but the word "and", with no comma, before the
    last one. One item stands alone, and no items give an empty string.

    >>> spoken_list(["red", "green", "blue"])
    'red, green and blue'
    """
    if len(items) < 2:
        return "".join(items)
    return ", ".join(items[:-1]) + " and " + items[-1]


def numbered(lines: list[str]) -> list[str]:
    """Turn the lines into a numbered list. Put before each line its number, a full stop and a space. The numbers
    start at 1, and the lines keep their order.

    >>> numbered(["wash", "dry"])
    ['1. wash', '2. dry']
    """
    return [f"{number}. {line}" for number, line in enumerate(lines, 1)]


def censor(sentence: str, banned: list[str]) -> str:
    """Replace each banned word of a sentence with as many stars as the word has letters. Words are separated by
    single spaces. The banned words are given in lower case, but match a word in any case. Only whole words match.

    >>> censor("Darn this darned rain", ["darn"])
    '**** this darned rain'
    """
    return " ".join("*" * len(word) if word.lower() in banned else word for word in sentence.split(" "))


def parse_settings(text: str) -> dict[str, str]:
    """Read settings that are written as "key=value" and separated by semicolons. Spaces around a key or a value are
    dropped. A part with no "=" is skipped. A value may itself contain "=".

    >>> parse_settings("mode = fast; verbose; level=3")
    {'mode': 'fast', 'level': '3'}
    """
    pairs = [part.split("=", 1) for part in text.split(";") if "=" in part]
    return {key.strip(): value.strip() for key, value in pairs}


def strip_comments(lines: list[str]) -> list[str]:
    """Clean the lines of a settings file. Remove from each line the first "#" and everything after it, and then any
    spaces at its end. Leave out the lines that are then empty. Spaces at the start of a line stay.

    >>> strip_comments(["a = 1  # one", "# note", "  b = 2"])
    ['a = 1', '  b = 2']
    """
    cleaned = [line.split("#")[0].rstrip() for line in lines]
    return [line for line in cleaned if line]


def free_name(name: str, taken: list[str]) -> str:
    """Choose a name that is not taken. If `name` is free, return it. Otherwise add a hyphen and a number to it,
    using the lowest number from 2 upwards that gives a free name.

    >>> free_name("notes", ["notes", "notes-2"])
    'notes-3'
    """
    candidate, number = name, 2
    while candidate in taken:
        candidate, number = f"{name}-{number}", number + 1
    return candidate


def mail_domain(address: str) -> str:
    """Return the domain of an email address, which is the part after the "@" sign, in lower case. If the address
    has no "@" sign, return an empty string. No address has more than one.

    >>> mail_domain("Ann@Example.ORG")
    'example.org'
    """
    return address.partition("@")[2].lower()


def typed(keys: str) -> str:
    """Return the text that is on the screen after the given keys were pressed. The key "<" is a backspace: it
    removes the last character on the screen, and does nothing if the screen is empty. Every other key adds itself.

    >>> typed("cax<t")
    'cat'
    """
    screen = ""
    for key in keys:
        screen = screen[:-1] if key == "<" else screen + key
    return screen


def heading_level(line: str) -> int:
    """Return the level of a Markdown heading: the number of "#" signs that the line starts with. It is a heading
    only if there are one to six of them and a space follows. For any other line, return 0.

    >>> heading_level("## Usage")
    2
    >>> heading_level("#tag")
    0
    """
    level = len(line) - len(line.lstrip("#"))
    return level if level <= 6 and line[level : level + 1] == " " else 0


def underline(title: str, mark: str) -> list[str]:
    """Return the two lines of an underlined title. The first line is the title in upper case. The second line is
    the character `mark`, repeated once for each character of the title.

    >>> underline("News", "=")
    ['NEWS', '====']
    """
    return [title.upper(), mark * len(title)]


def dotted_line(left: str, right: str, width: int) -> str:
    """Make a line of a table of contents: `left`, then dots, then `right`, so that the line has `width` characters.
    There are always at least two dots, even if the line then becomes longer than the width.

    >>> dotted_line("Intro", "7", 10)
    'Intro....7'
    """
    return left + "." * max(2, width - len(left) - len(right)) + right


def page_list(spec: str) -> list[int]:
    """Read the pages that a user asks a printer for. The text has parts separated by commas. Each part is a page
    number, or two numbers joined by a hyphen for all pages from the first to the second. Return the pages in rising
    order, each once.

    >>> page_list("5,1-3,2")
    [1, 2, 3, 5]
    """
    pages: set[int] = set()
    for part in spec.split(","):
        first, _, last = part.partition("-")
        pages.update(range(int(first), int(last or first) + 1))
    return sorted(pages)
