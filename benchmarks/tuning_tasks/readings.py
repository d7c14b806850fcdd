"""Series of measurements."""


def clip_all(readings: list[int], low: int, high: int) -> list[int]:
    """A sensor is trusted only between `low` and `high`. Return the readings in the same order, with each one that
    is below `low` raised to `low`, and each one that is above `high` lowered to `high`.

    >>> clip_all([-4, 3, 12], 0, 10)
    [0, 3, 10]
    """
    return [min(max(reading, low), high) for reading in readings]


def fill_gaps(readings: list[int | None]) -> list[int]:
    """A reading of None means that the sensor was off. Replace each None with the latest real reading before it, or
    with 0 if there has been none so far. Return the new list.

    >>> fill_gaps([None, 4, None, None, 7])
    [0, 4, 4, 4, 7]
    """
    filled, last = [], 0
    for reading in readings:
        if reading is not None:
            last = reading
        filled.append(last)
    return filled


def first_alarm(readings: list[int], limit: int) -> int:
    """An alarm sounds as soon as two readings in a row are both above the limit. Return the index of the reading at
    which it sounds, which is the second of the two. Return -1 if it never sounds.

    >>> first_alarm([9, 2, 8, 7, 9], 5)
    3
    """
    for index in range(1, len(readings)):
        if readings[index - 1] > limit and readings[index] > limit:
            return index
    return -1


def total_climb(heights: list[int]) -> int:
    """A walker notes her height above the sea at each stop of a hike. Return how many metres she climbed in all.
    Only the stretches that go up count; those that go down are ignored.

    >>> total_climb([100, 130, 110, 150])
    70
    """
    return sum(max(0, heights[i] - heights[i - 1]) for i in range(1, len(heights)))


def trend(readings: list[int]) -> str:
    """Describe how a series moves. For each reading after the first, write "U" if it is higher than the one before
    it, "D" if it is lower, and "=" if it is the same. Return these marks as one string.

    >>> trend([3, 5, 5, 2])
    'U=D'
    """
    steps = [readings[i] - readings[i - 1] for i in range(1, len(readings))]
    return "".join("U" if step > 0 else "D" if step < 0 else "=" for step in steps)


def frost_days(lows: dict[str, int]) -> list[str]:
    """The dictionary maps the name of each day to its lowest temperature. Return the names of the days on which the
    temperature fell below zero, in the order in which the dictionary has them.

    >>> frost_days({"Mon": -2, "Tue": 0, "Wed": -1})
    ['Mon', 'Wed']
    """
    return [day for day, low in lows.items() if low < 0]


def meter_usage(readings: list[int]) -> int:
    """A water meter has three digits, so after 999 it starts again at 0. Given its readings in order, return the
    total amount that was used. Less than 1000 is used between one reading and the next.

    >>> meter_usage([990, 995, 5])
    15
    """
    return sum((readings[i] - readings[i - 1]) % 1000 for i in range(1, len(readings)))


def judged_score(marks: list[int]) -> int:
    """In a diving contest, one highest mark and one lowest mark are thrown away, and the score is the sum of the
    others. With fewer than three marks, nothing is thrown away. Return the score.

    >>> judged_score([7, 9, 5, 8])
    15
    """
    return sum(sorted(marks)[1:-1] if len(marks) >= 3 else marks)


def thermostat(temperatures: list[int], low: int, high: int) -> list[bool]:
    """A heater starts switched off. It switches on when the temperature is below `low`, and off when the
    temperature is above `high`. Otherwise it stays as it was. Return whether it is on after each temperature.

    >>> thermostat([19, 17, 20, 23, 20], 18, 22)
    [False, True, True, False, False]
    """
    states, on = [], False
    for temperature in temperatures:
        on = temperature < low or (on and temperature <= high)
        states.append(on)
    return states


def off_target(readings: list[int], target: int, tolerance: int) -> int:
    """A machine should produce parts whose size is `target`. A part is rejected if its size differs from the target
    by more than `tolerance`, in either direction. Return how many of the measured parts are rejected.

    >>> off_target([10, 13, 8, 6], 10, 2)
    2
    """
    return sum(abs(reading - target) > tolerance for reading in readings)


def despike(readings: list[int], jump: int) -> list[int]:
    """Remove the spikes from a series. The first reading is always kept. Each later reading is kept only if it
    differs by at most `jump` from the last reading that was kept. Return the readings that are kept.

    >>> despike([10, 11, 50, 52, 12], 3)
    [10, 11, 12]
    """
    kept = readings[:1]
    for reading in readings[1:]:
        if abs(reading - kept[-1]) <= jump:
            kept.append(reading)
    return kept


def tank_level(changes: list[int], capacity: int) -> int:
    """A tank starts empty. Each change adds water if it is positive, and drains water if it is negative. Water
    above the capacity spills and is lost, and the level never falls below zero. Return the final level.

    >>> tank_level([8, 5, -3], 10)
    7
    """
    level = 0
    for change in changes:
        level = min(capacity, max(0, level + change))
    return level


def outages(online: list[bool]) -> int:
    """A server is checked once a minute, and each check says whether it was online. An outage is an unbroken
    stretch of one or more failed checks. Return the number of separate outages.

    >>> outages([True, False, False, True, False])
    2
    """
    return sum(not up and (i == 0 or online[i - 1]) for i, up in enumerate(online))


def above_baseline(readings: list[int]) -> list[int]:
    """The first reading of an experiment is its baseline. Return a list that says, for every reading including the
    first, how far it lies above the baseline. A reading below the baseline gives a negative number. No readings
    give an empty list.

    >>> above_baseline([20, 23, 18])
    [0, 3, -2]
    """
    return [reading - readings[0] for reading in readings]


def air_quality(index: int) -> str:
    """Name the quality of the air for a pollution index. Up to and including 50 it is "good". Above that, up to and
    including 100, it is "fair". Above that, up to and including 200, it is "poor". Anything higher is "severe".

    >>> air_quality(75)
    'fair'
    """
    if index <= 50:
        return "good"
    if index <= 100:
        return "fair"
    return "poor" if index <= 200 else "severe"


def days_of_supply(stock: int, use: list[int]) -> int:
    """The list says how much fuel a station will use on each of the coming days. Return for how many whole days in
    a row, from the first, the stock covers the use. If it never runs short, that is the length of the list.

    >>> days_of_supply(10, [4, 4, 4, 1])
    2
    """
    for day, amount in enumerate(use):
        stock -= amount
        if stock < 0:
            return day
    return len(use)
