from games import (
    board_walk,
    facing,
    final_square,
    hand_value,
    health_left,
    league_points,
    match_winner,
    mines_around,
    next_player,
    places,
    reveal,
    set_is_over,
    square_name,
    streak_score,
    trick_winner,
    valid_chain,
)


def test_league_points() -> None:
    assert league_points("") == 0
    assert league_points("LLL") == 0
    assert league_points("DDDD") == 4
    assert league_points("WLWDW") == 10


def test_match_winner() -> None:
    assert match_winner("0:0") == "draw"
    assert match_winner("1:3") == "away"
    assert match_winner("10:9") == "home"
    assert match_winner("2:11") == "away"
    assert match_winner("4:4") == "draw"


def test_final_square() -> None:
    assert final_square("") == (0, 0)
    assert final_square("NSEW") == (0, 0)
    assert final_square("WWS") == (-2, -1)
    assert final_square("E?E N") == (2, 1)


def test_facing() -> None:
    assert facing("") == "N"
    assert facing("L") == "W"
    assert facing("RR") == "S"
    assert facing("RRRRR") == "E"
    assert facing("LLLLLLR") == "W"


def test_reveal() -> None:
    assert reveal("a", []) == "_"
    assert reveal("noon", ["n", "x"]) == "n _ _ n"
    assert reveal("cat", ["t", "a", "c"]) == "c a t"
    assert reveal("", ["a"]) == ""


def test_hand_value() -> None:
    assert hand_value([]) == 0
    assert hand_value(["A", "A"]) == 12
    assert hand_value(["10", "Q", "2"]) == 22
    assert hand_value(["A", "A", "9"]) == 21
    assert hand_value(["3", "4"]) == 7
    assert hand_value(["J", "A", "A"]) == 12


def test_streak_score() -> None:
    assert streak_score([]) == 0
    assert streak_score([False]) == 0
    assert streak_score([True, True, True, True]) == 10
    assert streak_score([False, True, False, True, True]) == 4


def test_places() -> None:
    assert places([]) == []
    assert places([7]) == [1]
    assert places([2, 2, 2]) == [1, 1, 1]
    assert places([1, 2, 3]) == [3, 2, 1]
    assert places([9, 4, 9, 4, 0]) == [1, 3, 1, 3, 5]


def test_board_walk() -> None:
    assert board_walk([], {1: 5}) == 0
    assert board_walk([1, 2], {}) == 3
    assert board_walk([2], {2: 4, 4: 9}) == 4
    assert board_walk([4, 4, 1], {8: 1, 2: 20}) == 20
    assert board_walk([5], {3: 9}) == 5


def test_square_name() -> None:
    assert square_name(7, 7) == "h1"
    assert square_name(7, 0) == "a1"
    assert square_name(0, 7) == "h8"
    assert square_name(3, 2) == "c5"


def test_mines_around() -> None:
    assert mines_around(["*"], 0, 0) == 0
    assert mines_around(["..*", "...", "*.*"], 0, 0) == 0
    assert mines_around(["**", "**"], 1, 1) == 3
    assert mines_around(["***", "*.*", "***"], 1, 1) == 8
    assert mines_around([".*.*"], 0, 2) == 2


def test_next_player() -> None:
    assert next_player(["a"], "a") == "a"
    assert next_player(["a", "b"], "a") == "b"
    assert next_player(["a", "b"], "b") == "a"
    assert next_player(["w", "x", "y", "z"], "y") == "z"


def test_set_is_over() -> None:
    assert set_is_over(0, 0) is False
    assert set_is_over(10, 2) is False
    assert set_is_over(3, 11) is True
    assert set_is_over(14, 13) is False
    assert set_is_over(13, 15) is True


def test_trick_winner() -> None:
    assert trick_winner([("h", 2)], "s") == 0
    assert trick_winner([("h", 9), ("s", 2)], "s") == 1
    assert trick_winner([("h", 5), ("c", 9), ("h", 3)], "s") == 0
    assert trick_winner([("s", 4), ("h", 13), ("s", 7)], "s") == 2


def test_health_left() -> None:
    assert health_left(9, 1, []) == 9
    assert health_left(9, 5, [1, 5, 6]) == 6
    assert health_left(4, 0, [3, 3]) == 0
    assert health_left(30, 2, [12, 7]) == 15


def test_valid_chain() -> None:
    assert valid_chain([]) is True
    assert valid_chain(["one"]) is True
    assert valid_chain(["ab", "ba", "ab"]) is False
    assert valid_chain(["ab", "bc", "da"]) is False
    assert valid_chain(["go", "on", "no"]) is True
