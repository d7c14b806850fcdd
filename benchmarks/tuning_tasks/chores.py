"""More short and easy functions."""


def format_clock(minutes: int) -> str:
    """Write the minutes since midnight as HH:MM.

    >>> format_clock(90)
    '01:30'
    """
    return f"{minutes // 60:02}:{minutes % 60:02}"


def parse_numbers(line: str) -> list[int]:
    """Read the whole numbers in a line, where commas part them. An empty line has none.

    >>> parse_numbers('1,2,30')
    [1, 2, 30]
    """
    return [int(part) for part in line.split(",")] if line else []


def parse_setting(line: str) -> tuple[str, str]:
    """Split a line at its first equals sign into a name and a value, with no spaces around either.

    >>> parse_setting('size = 4')
    ('size', '4')
    """
    name, _, value = line.partition("=")
    return name.strip(), value.strip()


def to_camel(name: str) -> str:
    """Turn a name with underscores into camel case. The first word stays in lower case.

    >>> to_camel('my_long_name')
    'myLongName'
    """
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def hashtags(post: str) -> list[str]:
    """Return the words of a post that begin with #, in order.

    >>> hashtags('go #team now #win')
    ['#team', '#win']
    """
    return [word for word in post.split() if word.startswith("#")]


def only_digits(text: str) -> str:
    """Remove every character that is not a digit.

    >>> only_digits('(01) 23-4')
    '01234'
    """
    return "".join(sign for sign in text if sign.isdigit())


def double_letters(text: str) -> str:
    """Write every character twice.

    >>> double_letters('abc')
    'aabbcc'
    """
    return "".join(2 * sign for sign in text)


def reverse_words(text: str) -> str:
    """Return the words of the text in reverse order, parted by single spaces.

    >>> reverse_words('one two three')
    'three two one'
    """
    return " ".join(reversed(text.split()))


def are_anagrams(first: str, second: str) -> bool:
    """Tell whether two words have the same letters equally often, whatever their case.

    >>> are_anagrams('Listen', 'silent')
    True
    """
    return sorted(first.lower()) == sorted(second.lower())


def shared_start(first: str, second: str) -> str:
    """Return the longest beginning that two words have in common.

    >>> shared_start('flower', 'flow')
    'flow'
    """
    length = 0
    while length < min(len(first), len(second)) and first[length] == second[length]:
        length += 1
    return first[:length]


def group_by_initial(names: list[str]) -> dict[str, list[str]]:
    """Group the names by their first letter, keeping their order.

    >>> group_by_initial(['ann', 'bo', 'al'])
    {'a': ['ann', 'al'], 'b': ['bo']}
    """
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(name[0], []).append(name)
    return groups


def tally_votes(votes: list[str]) -> dict[str, int]:
    """Return how many votes each name got.

    >>> tally_votes(['a', 'b', 'a'])
    {'a': 2, 'b': 1}
    """
    return {name: votes.count(name) for name in votes}


def passed_students(marks: dict[str, int]) -> list[str]:
    """Return the names of those with a mark of 50 or more, in alphabetical order.

    >>> passed_students({'cy': 80, 'al': 50, 'bo': 20})
    ['al', 'cy']
    """
    return sorted(name for name, mark in marks.items() if mark >= 50)


def youngest_first(people: list[tuple[str, int]]) -> list[str]:
    """Each person is a name and an age. Return the names, from the youngest to the oldest.

    >>> youngest_first([('al', 30), ('bo', 20)])
    ['bo', 'al']
    """
    return [name for name, _ in sorted(people, key=lambda person: person[1])]


def missing_keys(record: dict[str, int], required: list[str]) -> list[str]:
    """Return the required keys that the record lacks, in the order given.

    >>> missing_keys({'a': 1}, ['a', 'b'])
    ['b']
    """
    return [key for key in required if key not in record]


def diagonal(grid: list[list[int]]) -> list[int]:
    """Return the cells of a square grid from its top left corner to its bottom right.

    >>> diagonal([[1, 2], [3, 4]])
    [1, 4]
    """
    return [row[place] for place, row in enumerate(grid)]


def transpose(grid: list[list[int]]) -> list[list[int]]:
    """Turn the rows of a grid into its columns.

    >>> transpose([[1, 2], [3, 4]])
    [[1, 3], [2, 4]]
    """
    return [list(column) for column in zip(*grid, strict=True)]


def identity_grid(size: int) -> list[list[int]]:
    """Return a square grid with ones on its diagonal and zeros elsewhere.

    >>> identity_grid(2)
    [[1, 0], [0, 1]]
    """
    return [[int(row == column) for column in range(size)] for row in range(size)]


def countdown(start: int) -> list[int]:
    """Return the numbers from the start down to 1.

    >>> countdown(3)
    [3, 2, 1]
    """
    return list(range(start, 0, -1))


def times_table(number: int) -> list[int]:
    """Return the first five multiples of a number.

    >>> times_table(3)
    [3, 6, 9, 12, 15]
    """
    return [number * factor for factor in range(1, 6)]


def divisors_of(number: int) -> list[int]:
    """Return all the positive divisors of a positive number, in rising order.

    >>> divisors_of(6)
    [1, 2, 3, 6]
    """
    return [one for one in range(1, number + 1) if number % one == 0]


def count_set_bits(number: int) -> int:
    """Count the ones in the binary form of a number that is not negative.

    >>> count_set_bits(5)
    2
    """
    return bin(number).count("1")


def next_multiple(number: int, step: int) -> int:
    """Return the smallest multiple of the step that is at least the number.

    >>> next_multiple(12, 5)
    15
    """
    return number + -number % step


def percent_of(part: int, whole: int) -> float:
    """Return the part as a percentage of the whole, rounded to one decimal. If the whole is 0, return 0.0.

    >>> percent_of(1, 3)
    33.3
    """
    return round(100 * part / whole, 1) if whole else 0.0


def top_three(scores: list[int]) -> list[int]:
    """Return the three highest scores, the highest first.

    >>> top_three([4, 9, 1, 7])
    [9, 7, 4]
    """
    return sorted(scores, reverse=True)[:3]


def drop_repeats(items: list[int]) -> list[int]:
    """Where an item is repeated straight away, keep only one of the run.

    >>> drop_repeats([1, 1, 2, 1])
    [1, 2, 1]
    """
    return [item for place, item in enumerate(items) if place == 0 or item != items[place - 1]]


def same_ends(items: list[int]) -> bool:
    """Tell whether a list begins and ends with the same item. An empty list does not.

    >>> same_ends([1, 2, 1])
    True
    """
    return bool(items) and items[0] == items[-1]


def ranges_overlap(first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Tell whether two ranges, which include both their ends, have a number in common.

    >>> ranges_overlap((1, 3), (3, 5))
    True
    """
    return first[0] <= second[1] and second[0] <= first[1]


def mismatches(first: str, second: str) -> int:
    """Count the places at which two equally long words differ.

    >>> mismatches('cart', 'card')
    1
    """
    return sum(a != b for a, b in zip(first, second, strict=True))


def plural(count: int, noun: str) -> str:
    """Write the count and the noun, with an s on the noun unless the count is 1.

    >>> plural(2, 'cat')
    '2 cats'
    """
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def strip_comment(line: str) -> str:
    """Remove a # and all that follows it, and then any spaces at the end.

    >>> strip_comment('x = 1  # one')
    'x = 1'
    """
    return line.split("#")[0].rstrip()


def indent_of(line: str) -> int:
    """Count the spaces at the start of a line.

    >>> indent_of('  a b')
    2
    """
    return len(line) - len(line.lstrip(" "))


def has_repeats(items: list[int]) -> bool:
    """Tell whether any item occurs more than once.

    >>> has_repeats([1, 2, 1])
    True
    """
    return len(set(items)) < len(items)


def only_in_first(first: list[int], second: list[int]) -> list[int]:
    """Return the items of the first list that are not in the second, in their order.

    >>> only_in_first([3, 1, 2], [1])
    [3, 2]
    """
    return [item for item in first if item not in second]


def neighbour_pairs(items: list[int]) -> list[tuple[int, int]]:
    """Pair each item with the one after it.

    >>> neighbour_pairs([1, 2, 3])
    [(1, 2), (2, 3)]
    """
    return [(items[place], items[place + 1]) for place in range(len(items) - 1)]


def split_at(values: list[int], pivot: int) -> tuple[list[int], list[int]]:
    """Return two lists: the values below the pivot, and the rest. Each keeps its order.

    >>> split_at([5, 1, 3], 3)
    ([1], [5, 3])
    """
    return [one for one in values if one < pivot], [one for one in values if one >= pivot]


def staircase(height: int) -> list[str]:
    """Return lines of stars: one star in the first, two in the second, and so on up to the height.

    >>> staircase(3)
    ['*', '**', '***']
    """
    return ["*" * count for count in range(1, height + 1)]


def is_strong_password(password: str) -> bool:
    """A strong password has at least eight characters, and at least one of them is a digit.

    >>> is_strong_password('abcdefg1')
    True
    """
    return len(password) >= 8 and any(sign.isdigit() for sign in password)


def total_length(words: list[str]) -> int:
    """Return how many characters the words have altogether.

    >>> total_length(['ab', 'cde'])
    5
    """
    return sum(map(len, words))


def scale_recipe(amounts: dict[str, int], factor: int) -> dict[str, int]:
    """Multiply the amount of each ingredient by the factor.

    >>> scale_recipe({'egg': 2, 'oil': 1}, 3)
    {'egg': 6, 'oil': 3}
    """
    return {name: amount * factor for name, amount in amounts.items()}
