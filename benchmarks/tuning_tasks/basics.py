"""Short and easy functions."""


def minutes_to_seconds(minutes: int, seconds: int) -> int:
    """Return the total number of seconds in the given minutes and seconds.

    >>> minutes_to_seconds(2, 5)
    125
    """
    return 60 * minutes + seconds


def initials(name: str) -> str:
    """Return the first letter of each word of a name, in capitals, joined together.

    >>> initials('ada king')
    'AK'
    """
    return "".join(word[0].upper() for word in name.split())


def count_empty(lines: list[str]) -> int:
    """Count the lines that are empty or hold only spaces.

    >>> count_empty(['a', '', '  '])
    2
    """
    return sum(not line.strip() for line in lines)


def clamp(value: int, low: int, high: int) -> int:
    """Return the value, moved into the range from low to high if it lies outside.

    >>> clamp(12, 0, 10)
    10
    """
    return max(low, min(high, value))


def invert(table: dict[str, int]) -> dict[int, str]:
    """Return a dictionary whose keys are the values of the given one, and whose values are its keys.

    >>> invert({'a': 1, 'b': 2})
    {1: 'a', 2: 'b'}
    """
    return {value: key for key, value in table.items()}


def last_word(text: str) -> str:
    """Return the last word of the text, or an empty string if there is no word.

    >>> last_word('over the hill')
    'hill'
    """
    words = text.split()
    return words[-1] if words else ""


def chunks(items: list[int], size: int) -> list[list[int]]:
    """Cut the list into pieces of the given size. The last piece may be shorter.

    >>> chunks([1, 2, 3, 4, 5], 2)
    [[1, 2], [3, 4], [5]]
    """
    return [items[start : start + size] for start in range(0, len(items), size)]


def flatten_rows(rows: list[list[int]]) -> list[int]:
    """Join all the rows into one list, in order.

    >>> flatten_rows([[1, 2], [3]])
    [1, 2, 3]
    """
    return [item for row in rows for item in row]


def row_totals(rows: list[list[int]]) -> list[int]:
    """Return the total of each row.

    >>> row_totals([[1, 2], [3, 4]])
    [3, 7]
    """
    return [sum(row) for row in rows]


def column_totals(rows: list[list[int]]) -> list[int]:
    """Return the total of each column of a table whose rows are equally long.

    >>> column_totals([[1, 2], [3, 4]])
    [4, 6]
    """
    return [sum(column) for column in zip(*rows, strict=True)]


def is_leap_year(year: int) -> bool:
    """Tell whether a year is a leap year: divisible by 4 and not by 100, or divisible by 400.

    >>> is_leap_year(2024)
    True
    """
    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)


def file_suffix(name: str) -> str:
    """Return what follows the last dot in a file's name, or an empty string if it has no dot.

    >>> file_suffix('notes.txt')
    'txt'
    """
    return name.rpartition(".")[2] if "." in name else ""


def domain_of(address: str) -> str:
    """Return the part of an email address after the @ sign, in lower case.

    >>> domain_of('me@Example.org')
    'example.org'
    """
    return address.split("@")[1].lower()


def rotate_left(items: list[int]) -> list[int]:
    """Return a list in which the first item has moved to the end. An empty list stays empty.

    >>> rotate_left([1, 2, 3])
    [2, 3, 1]
    """
    return items[1:] + items[:1]


def differences(values: list[int]) -> list[int]:
    """Return the change from each value to the next one.

    >>> differences([1, 4, 2])
    [3, -2]
    """
    return [values[place + 1] - values[place] for place in range(len(values) - 1)]


def running_total(values: list[int]) -> list[int]:
    """Return the total so far after each value.

    >>> running_total([1, 2, 3])
    [1, 3, 6]
    """
    return [sum(values[: place + 1]) for place in range(len(values))]


def dot_product(first: list[int], second: list[int]) -> int:
    """Multiply the two lists item by item, and add up the products.

    >>> dot_product([1, 2], [3, 4])
    11
    """
    return sum(a * b for a, b in zip(first, second, strict=True))


def word_lengths(text: str) -> dict[str, int]:
    """Return a dictionary from each word of the text to its length.

    >>> word_lengths('to the sea')
    {'to': 2, 'the': 3, 'sea': 3}
    """
    return {word: len(word) for word in text.split()}


def cheapest(prices: dict[str, int]) -> str:
    """Return the name of the product with the lowest price.

    >>> cheapest({'tea': 3, 'jam': 2})
    'jam'
    """
    return min(prices, key=prices.__getitem__)


def merge_counts(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    """Merge two dictionaries of counts. The counts of a key that is in both are added.

    >>> merge_counts({'a': 1}, {'a': 2, 'b': 1})
    {'a': 3, 'b': 1}
    """
    return {key: first.get(key, 0) + second.get(key, 0) for key in first | second}


def spread(values: list[int]) -> int:
    """Return the gap between the largest and the smallest value, or 0 for an empty list.

    >>> spread([3, 9, 4])
    6
    """
    return max(values) - min(values) if values else 0


def pad_number(number: int, width: int) -> str:
    """Write a number with zeros in front, so that it has at least the given width.

    >>> pad_number(42, 5)
    '00042'
    """
    return str(number).zfill(width)


def slug(title: str) -> str:
    """Write a title in lower case, with its words joined by hyphens.

    >>> slug('Hello Big World')
    'hello-big-world'
    """
    return "-".join(title.lower().split())


def squeeze_spaces(text: str) -> str:
    """Leave one space between words, and none at either end.

    >>> squeeze_spaces(' a   b ')
    'a b'
    """
    return " ".join(text.split())


def shorten(text: str, limit: int) -> str:
    """If the text is longer than the limit, keep that many characters and add three dots. Otherwise return it as it
    is.

    >>> shorten('abcdefgh', 3)
    'abc...'
    """
    return text[:limit] + "..." if len(text) > limit else text


def hide_card(number: str) -> str:
    """Replace every character but the last four with a star.

    >>> hide_card('12345678')
    '****5678'
    """
    return "*" * (len(number) - 4) + number[-4:]


def numbered(lines: list[str]) -> list[str]:
    """Put before each line its number, counting from 1, then a dot and a space.

    >>> numbered(['tea', 'jam'])
    ['1. tea', '2. jam']
    """
    return [f"{number}. {line}" for number, line in enumerate(lines, 1)]


def drop_none(values: list[int | None]) -> list[int]:
    """Return the values that are not None. Zeros are kept.

    >>> drop_none([1, None, 2])
    [1, 2]
    """
    return [value for value in values if value is not None]


def fill_none(values: list[int | None], default: int) -> list[int]:
    """Replace each None with the default.

    >>> fill_none([1, None], 9)
    [1, 9]
    """
    return [default if value is None else value for value in values]


def count_above(values: list[int], limit: int) -> int:
    """Count the values that are greater than the limit.

    >>> count_above([1, 5, 9], 4)
    2
    """
    return sum(value > limit for value in values)


def places_of(items: list[str], wanted: str) -> list[int]:
    """Return every index at which the wanted item occurs.

    >>> places_of(['a', 'b', 'a'], 'a')
    [0, 2]
    """
    return [place for place, item in enumerate(items) if item == wanted]


def first_negative(values: list[int]) -> int:
    """Return the index of the first negative value, or -1 if there is none.

    >>> first_negative([3, -1, -5])
    1
    """
    return next((place for place, value in enumerate(values) if value < 0), -1)


def swap_ends(items: list[int]) -> list[int]:
    """Return a list in which the first and the last item have changed places. A list of fewer than two is
    unchanged.

    >>> swap_ends([1, 2, 3])
    [3, 2, 1]
    """
    return [items[-1], *items[1:-1], items[0]] if len(items) > 1 else items


def to_fahrenheit(celsius: float) -> float:
    """Convert a temperature from degrees Celsius to degrees Fahrenheit.

    >>> to_fahrenheit(100)
    212.0
    """
    return celsius * 9 / 5 + 32


def manhattan(start: tuple[int, int], end: tuple[int, int]) -> int:
    """Return the distance between two points when one can move only along the axes.

    >>> manhattan((0, 0), (3, 4))
    7
    """
    return abs(start[0] - end[0]) + abs(start[1] - end[1])


def boxes_needed(items: int, per_box: int) -> int:
    """Return how many boxes are needed to pack all the items. The last box need not be full.

    >>> boxes_needed(10, 4)
    3
    """
    return -(-items // per_box)


def sign_word(number: int) -> str:
    """Return 'positive', 'negative' or 'zero' for a number.

    >>> sign_word(3)
    'positive'
    """
    return "positive" if number > 0 else "negative" if number < 0 else "zero"


def ticket_price(age: int) -> int:
    """Children under 6 pay nothing, those under 18 pay 5, and everyone else pays 9.

    >>> ticket_price(10)
    5
    """
    return 0 if age < 6 else 5 if age < 18 else 9


def is_weekend(day: str) -> bool:
    """Tell whether the name of a day is Saturday or Sunday, in any mix of capitals.

    >>> is_weekend('Sunday')
    True
    """
    return day.lower() in ("saturday", "sunday")


def parse_clock(clock: str) -> int:
    """Return the minutes since midnight for a time that is written as HH:MM.

    >>> parse_clock('01:30')
    90
    """
    hours, minutes = clock.split(":")
    return 60 * int(hours) + int(minutes)
