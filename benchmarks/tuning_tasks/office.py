"""Times, rooms and records."""


def minutes_between(start: str, end: str) -> int:
    """Two times of day are written as "HH:MM" on a 24-hour clock. Return the number of minutes from the start to
    the end. If the end is earlier than the start, it lies on the next day.

    >>> minutes_between("09:30", "11:00")
    90
    """
    first, last = (int(time[:2]) * 60 + int(time[3:]) for time in (start, end))
    return (last - first) % 1440


def duration_label(minutes: int) -> str:
    """Write a number of minutes as hours and minutes, such as "2h 5m". Leave out the hours if there are none, and
    leave out the minutes if there are none. Zero minutes is written as "0m".

    >>> duration_label(125)
    '2h 5m'
    >>> duration_label(60)
    '1h'
    """
    hours, rest = divmod(minutes, 60)
    if not hours:
        return f"{rest}m"
    return f"{hours}h {rest}m" if rest else f"{hours}h"


def weekly_pay(hours: int, rate: int) -> int:
    """Return a worker's pay for one week. Each of the first 40 hours is paid at `rate`. Every hour after those is
    overtime, and is paid at twice the rate. The hours are never negative.

    >>> weekly_pay(42, 10)
    440
    """
    return rate * (hours + max(0, hours - 40))


def absent(invited: list[str], present: list[str]) -> str:
    """Write the line of a meeting's minutes that names who was invited but did not come. Keep the order of the
    invitations, and put a comma and a space between the names. If everybody came, return "nobody".

    >>> absent(["ann", "bo", "cy"], ["bo"])
    'ann, cy'
    """
    return ", ".join(name for name in invited if name not in present) or "nobody"


def smallest_room(rooms: dict[str, int], people: int) -> str | None:
    """The dictionary maps the name of each room to its number of seats. Return the name of the smallest room that
    seats all the people. If several are equally small, take the first in alphabetical order. Return None if no room
    is large enough.

    >>> smallest_room({"oak": 12, "elm": 6, "ash": 4}, 5)
    'elm'
    """
    fitting = [(seats, name) for name, seats in rooms.items() if seats >= people]
    return min(fitting)[1] if fitting else None


def free_hours(meetings: list[tuple[int, int]]) -> list[int]:
    """A working day has eight slots of one hour, which start at 9, 10 and so on up to 16. Each meeting is a pair of
    the hours at which it starts and ends. Return the starts of the slots that no meeting takes, in order.

    >>> free_hours([(9, 12), (13, 16)])
    [12, 16]
    """
    return [hour for hour in range(9, 17) if not any(start <= hour < end for start, end in meetings)]


def still_inside(log: list[tuple[str, str]]) -> list[str]:
    """A door keeps a log of pairs: a person's name, and "in" or "out". Return the names of the people whose last
    entry in the log is "in", in alphabetical order. A person may come and go many times.

    >>> still_inside([("bo", "in"), ("ann", "in"), ("bo", "out")])
    ['ann']
    """
    return sorted(name for name, way in dict(log).items() if way == "in")


def bump_version(version: str, part: str) -> str:
    """A version is three numbers joined by points: major, minor and patch. Add one to the part that is named, which
    is "major", "minor" or "patch", and set the parts after it to zero. Return the new version.

    >>> bump_version("1.4.2", "minor")
    '1.5.0'
    """
    major, minor, patch = map(int, version.split("."))
    if part == "major":
        return f"{major + 1}.0.0"
    return f"{major}.{minor + 1}.0" if part == "minor" else f"{major}.{minor}.{patch + 1}"


def ticket_id(project: str, number: int) -> str:
    """Make the id of a ticket: the first three letters of the project's name in upper case, a hyphen, and the
    number, with zeros in front so that it has at least four digits. A shorter name is used whole.

    >>> ticket_id("website", 42)
    'WEB-0042'
    """
    return f"{project[:3].upper()}-{number:04d}"


def open_tasks(tasks: list[tuple[str, int, bool]]) -> list[str]:
    """Each task is a title, a priority, and whether it is done. Return the titles of the tasks that are not done,
    with the highest priority first. Tasks of equal priority keep the order in which they were given.

    >>> open_tasks([("mail", 1, False), ("tax", 5, True), ("call", 3, False)])
    ['call', 'mail']
    """
    return [title for title, _, done in sorted(tasks, key=lambda task: -task[1]) if not done]


def changed_fields(old: dict[str, int], new: dict[str, int]) -> list[str]:
    """Compare two versions of a record. Return, in alphabetical order, the names of the fields that changed: those
    whose values differ, those that were added and those that were removed.

    >>> changed_fields({"age": 30, "floor": 2}, {"age": 31, "floor": 2, "desk": 7})
    ['age', 'desk']
    """
    return sorted(name for name in old | new if old.get(name) != new.get(name))


def waiting_times(jobs: list[int]) -> list[int]:
    """A printer gets all of its jobs at the same moment, and prints them one after another in the given order. Each
    number is how many minutes a job takes. Return how long each job waits before its printing starts.

    >>> waiting_times([3, 5, 2])
    [0, 3, 8]
    """
    return [sum(jobs[:index]) for index in range(len(jobs))]


def page_of(items: list[str], page: int, size: int) -> list[str]:
    """A list is shown in pages of `size` items, and the first page has the number 1. Return the items on the given
    page. The last page may be shorter, and a page after the last is empty.

    >>> page_of(["a", "b", "c", "d", "e"], 2, 2)
    ['c', 'd']
    """
    return items[(page - 1) * size : page * size]


def may_edit(user: str, owner: str, admins: list[str], locked: bool) -> bool:
    """Decide whether a user may edit a document. An administrator may always edit it. The owner may edit it as long
    as it is not locked. Nobody else may edit it at all.

    >>> may_edit("ann", "ann", ["root"], False)
    True
    >>> may_edit("ann", "ann", ["root"], True)
    False
    """
    return user in admins or (user == owner and not locked)


def bosses(name: str, manager: dict[str, str]) -> list[str]:
    """The dictionary maps each employee to his or her manager. The head of the firm is not one of its keys. Return
    everybody above the named person, from the direct manager up to the head. There are no cycles.

    >>> bosses("cy", {"cy": "bo", "bo": "ann"})
    ['bo', 'ann']
    """
    above = []
    while name in manager:
        name = manager[name]
        above.append(name)
    return above


def retry_delays(first: int, cap: int, tries: int) -> list[int]:
    """A client waits before each new try to reach a server. The first wait is `first` seconds, and each later wait
    is twice the one before it. No wait is ever longer than `cap`. Return the waits for the given number of tries.

    >>> retry_delays(2, 10, 5)
    [2, 4, 8, 10, 10]
    """
    return [min(cap, first * 2**index) for index in range(tries)]
