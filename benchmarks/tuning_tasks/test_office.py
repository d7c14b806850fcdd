from office import (
    absent,
    bosses,
    bump_version,
    changed_fields,
    duration_label,
    free_hours,
    may_edit,
    minutes_between,
    open_tasks,
    page_of,
    retry_delays,
    smallest_room,
    still_inside,
    ticket_id,
    waiting_times,
    weekly_pay,
)


def test_minutes_between() -> None:
    assert minutes_between("00:00", "00:00") == 0
    assert minutes_between("23:50", "00:10") == 20
    assert minutes_between("08:05", "08:50") == 45
    assert minutes_between("12:00", "11:59") == 1439


def test_duration_label() -> None:
    assert duration_label(0) == "0m"
    assert duration_label(59) == "59m"
    assert duration_label(61) == "1h 1m"
    assert duration_label(180) == "3h"
    assert duration_label(1501) == "25h 1m"


def test_weekly_pay() -> None:
    assert weekly_pay(0, 9) == 0
    assert weekly_pay(40, 10) == 400
    assert weekly_pay(41, 7) == 294
    assert weekly_pay(12, 15) == 180
    assert weekly_pay(60, 1) == 80


def test_absent() -> None:
    assert absent([], []) == "nobody"
    assert absent(["a"], ["a", "b"]) == "nobody"
    assert absent(["z", "a"], []) == "z, a"
    assert absent(["a", "b", "c"], ["c", "a"]) == "b"


def test_smallest_room() -> None:
    assert smallest_room({}, 1) is None
    assert smallest_room({"a": 2}, 3) is None
    assert smallest_room({"b": 4, "a": 4}, 4) == "a"
    assert smallest_room({"a": 9, "b": 5, "c": 7}, 6) == "c"


def test_free_hours() -> None:
    assert free_hours([]) == [9, 10, 11, 12, 13, 14, 15, 16]
    assert free_hours([(8, 18)]) == []
    assert free_hours([(10, 11)]) == [9, 11, 12, 13, 14, 15, 16]
    assert free_hours([(12, 15), (9, 13)]) == [15, 16]
    assert free_hours([(16, 17), (7, 9)]) == [9, 10, 11, 12, 13, 14, 15]


def test_still_inside() -> None:
    assert still_inside([]) == []
    assert still_inside([("a", "out")]) == []
    assert still_inside([("b", "in"), ("a", "in"), ("b", "in")]) == ["a", "b"]
    assert still_inside([("a", "in"), ("a", "out"), ("a", "in")]) == ["a"]


def test_bump_version() -> None:
    assert bump_version("0.0.9", "patch") == "0.0.10"
    assert bump_version("9.9.9", "major") == "10.0.0"
    assert bump_version("2.19.3", "minor") == "2.20.0"
    assert bump_version("1.2.3", "patch") == "1.2.4"


def test_ticket_id() -> None:
    assert ticket_id("hr", 1) == "HR-0001"
    assert ticket_id("Sales", 12345) == "SAL-12345"
    assert ticket_id("ops", 0) == "OPS-0000"
    assert ticket_id("billing", 999) == "BIL-0999"


def test_open_tasks() -> None:
    assert open_tasks([]) == []
    assert open_tasks([("a", 1, True)]) == []
    assert open_tasks([("a", 2, False), ("z", 2, False), ("m", 2, False)]) == ["a", "z", "m"]
    assert open_tasks([("a", 1, False), ("b", 9, False)]) == ["b", "a"]


def test_changed_fields() -> None:
    assert changed_fields({}, {}) == []
    assert changed_fields({"a": 0}, {}) == ["a"]
    assert changed_fields({"a": 1}, {"a": 1}) == []
    assert changed_fields({"c": 1, "b": 2}, {"b": 3, "a": 1}) == ["a", "b", "c"]


def test_waiting_times() -> None:
    assert waiting_times([]) == []
    assert waiting_times([9]) == [0]
    assert waiting_times([1, 1, 1, 1]) == [0, 1, 2, 3]
    assert waiting_times([4, 0, 6, 2]) == [0, 4, 4, 10]


def test_page_of() -> None:
    assert page_of([], 1, 3) == []
    assert page_of(["a", "b", "c"], 1, 2) == ["a", "b"]
    assert page_of(["a", "b", "c"], 2, 2) == ["c"]
    assert page_of(["a", "b", "c"], 3, 2) == []


def test_may_edit() -> None:
    assert may_edit("r", "a", ["r"], True) is True
    assert may_edit("b", "a", ["r"], False) is False
    assert may_edit("a", "a", [], False) is True
    assert may_edit("a", "a", [], True) is False
    assert may_edit("a", "a", ["a"], True) is True


def test_bosses() -> None:
    assert bosses("a", {}) == []
    assert bosses("a", {"b": "a"}) == []
    assert bosses("b", {"b": "a", "c": "a"}) == ["a"]
    assert bosses("d", {"b": "a", "d": "c", "c": "b"}) == ["c", "b", "a"]


def test_retry_delays() -> None:
    assert retry_delays(1, 9, 0) == []
    assert retry_delays(5, 3, 2) == [3, 3]
    assert retry_delays(1, 100, 4) == [1, 2, 4, 8]
    assert retry_delays(3, 12, 4) == [3, 6, 12, 12]
