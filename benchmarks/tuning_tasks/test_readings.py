from readings import (
    above_baseline,
    air_quality,
    clip_all,
    days_of_supply,
    despike,
    fill_gaps,
    first_alarm,
    frost_days,
    judged_score,
    meter_usage,
    off_target,
    outages,
    tank_level,
    thermostat,
    total_climb,
    trend,
)


def test_clip_all() -> None:
    assert clip_all([], 0, 1) == []
    assert clip_all([1, 5], 1, 5) == [1, 5]
    assert clip_all([9, -9, 0], -2, 2) == [2, -2, 0]
    assert clip_all([3, 4, 5], 4, 4) == [4, 4, 4]


def test_fill_gaps() -> None:
    assert fill_gaps([]) == []
    assert fill_gaps([None, None]) == [0, 0]
    assert fill_gaps([5, 0, None]) == [5, 0, 0]
    assert fill_gaps([1, 2]) == [1, 2]
    assert fill_gaps([3, None, -1, None]) == [3, 3, -1, -1]


def test_first_alarm() -> None:
    assert first_alarm([], 0) == -1
    assert first_alarm([9], 1) == -1
    assert first_alarm([6, 6], 5) == 1
    assert first_alarm([5, 5, 6], 5) == -1
    assert first_alarm([7, 1, 7, 1, 7, 7], 3) == 5


def test_total_climb() -> None:
    assert total_climb([]) == 0
    assert total_climb([5]) == 0
    assert total_climb([9, 4, 1]) == 0
    assert total_climb([1, 2, 4]) == 3
    assert total_climb([0, 10, 0, 10, 5]) == 20


def test_trend() -> None:
    assert trend([]) == ""
    assert trend([1]) == ""
    assert trend([1, 1, 1]) == "=="
    assert trend([4, 3, 9, 10]) == "DUU"
    assert trend([0, -1]) == "D"


def test_frost_days() -> None:
    assert frost_days({}) == []
    assert frost_days({"Sun": 0}) == []
    assert frost_days({"Sat": -5, "Fri": -9}) == ["Sat", "Fri"]
    assert frost_days({"a": 3, "b": -3}) == ["b"]


def test_meter_usage() -> None:
    assert meter_usage([]) == 0
    assert meter_usage([7]) == 0
    assert meter_usage([10, 10, 40]) == 30
    assert meter_usage([999, 0]) == 1
    assert meter_usage([500, 100, 900, 200]) == 1700


def test_judged_score() -> None:
    assert judged_score([]) == 0
    assert judged_score([4, 6]) == 10
    assert judged_score([5, 5, 5]) == 5
    assert judged_score([1, 9, 9, 1, 3]) == 13
    assert judged_score([8]) == 8


def test_thermostat() -> None:
    assert thermostat([], 1, 2) == []
    assert thermostat([1, 0, 2, 3], 1, 2) == [False, True, True, False]
    assert thermostat([0, 0], 5, 9) == [True, True]
    assert thermostat([9, 4, 7, 10, 7, 4], 5, 9) == [False, True, True, False, False, True]


def test_off_target() -> None:
    assert off_target([], 1, 1) == 0
    assert off_target([4, 6], 5, 1) == 0
    assert off_target([4, 5, 6], 5, 0) == 2
    assert off_target([-9, 0, 9, 20], 0, 8) == 3


def test_despike() -> None:
    assert despike([], 1) == []
    assert despike([5], 0) == [5]
    assert despike([1, 3, 5, 7], 2) == [1, 3, 5, 7]
    assert despike([0, 9, 9, -1, -9], 2) == [0, -1]
    assert despike([4, 4, 5], 0) == [4, 4]


def test_tank_level() -> None:
    assert tank_level([], 5) == 0
    assert tank_level([-4, 3], 5) == 3
    assert tank_level([9, 9], 5) == 5
    assert tank_level([2, -1, 2], 9) == 3
    assert tank_level([7, -9, 4, 4, -1], 6) == 5


def test_outages() -> None:
    assert outages([]) == 0
    assert outages([True, True]) == 0
    assert outages([False]) == 1
    assert outages([False, False, True, False, True, False]) == 3
    assert outages([True, False, False]) == 1


def test_above_baseline() -> None:
    assert above_baseline([]) == []
    assert above_baseline([7]) == [0]
    assert above_baseline([-1, 1, -3]) == [0, 2, -2]
    assert above_baseline([5, 5, 50]) == [0, 0, 45]


def test_air_quality() -> None:
    assert air_quality(0) == "good"
    assert air_quality(50) == "good"
    assert air_quality(100) == "fair"
    assert air_quality(101) == "poor"
    assert air_quality(200) == "poor"
    assert air_quality(201) == "severe"


def test_days_of_supply() -> None:
    assert days_of_supply(5, []) == 0
    assert days_of_supply(5, [6, 1]) == 0
    assert days_of_supply(6, [3, 3]) == 2
    assert days_of_supply(6, [3, 3, 0, 1]) == 3
    assert days_of_supply(100, [1, 2, 3]) == 3
