import basics


def test_minutes_to_seconds() -> None:
    assert basics.minutes_to_seconds(0, 0) == 0
    assert basics.minutes_to_seconds(10, 59) == 659


def test_initials() -> None:
    assert basics.initials("") == ""
    assert basics.initials("mary ann de vere") == "MADV"


def test_count_empty() -> None:
    assert basics.count_empty([]) == 0
    assert basics.count_empty(["x", " y "]) == 0


def test_clamp() -> None:
    assert basics.clamp(-3, 0, 10) == 0
    assert basics.clamp(4, 0, 10) == 4


def test_invert() -> None:
    assert basics.invert({}) == {}
    assert basics.invert({"z": 9}) == {9: "z"}


def test_last_word() -> None:
    assert basics.last_word("") == ""
    assert basics.last_word("one  ") == "one"


def test_chunks() -> None:
    assert basics.chunks([], 3) == []
    assert basics.chunks([1, 2, 3], 3) == [[1, 2, 3]]


def test_flatten_rows() -> None:
    assert basics.flatten_rows([]) == []
    assert basics.flatten_rows([[], [4], [5, 6]]) == [4, 5, 6]


def test_row_totals() -> None:
    assert basics.row_totals([[]]) == [0]
    assert basics.row_totals([[5], [-1, 1]]) == [5, 0]


def test_column_totals() -> None:
    assert basics.column_totals([[1, 2, 3]]) == [1, 2, 3]
    assert basics.column_totals([[1], [2], [3]]) == [6]


def test_is_leap_year() -> None:
    assert not basics.is_leap_year(1900)
    assert basics.is_leap_year(2000)
    assert not basics.is_leap_year(2023)


def test_file_suffix() -> None:
    assert basics.file_suffix("README") == ""
    assert basics.file_suffix("a.tar.gz") == "gz"


def test_domain_of() -> None:
    assert basics.domain_of("A@B.NET") == "b.net"


def test_rotate_left() -> None:
    assert basics.rotate_left([]) == []
    assert basics.rotate_left([7]) == [7]


def test_differences() -> None:
    assert basics.differences([]) == []
    assert basics.differences([5]) == []
    assert basics.differences([0, 0, 3, 9]) == [0, 3, 6]


def test_running_total() -> None:
    assert basics.running_total([]) == []
    assert basics.running_total([5, -5, 2]) == [5, 0, 2]


def test_dot_product() -> None:
    assert basics.dot_product([], []) == 0
    assert basics.dot_product([2, 0, -1], [1, 5, 3]) == -1


def test_word_lengths() -> None:
    assert basics.word_lengths("") == {}
    assert basics.word_lengths("a a bb") == {"a": 1, "bb": 2}


def test_cheapest() -> None:
    assert basics.cheapest({"egg": 1, "ale": 9, "ham": 5}) == "egg"


def test_merge_counts() -> None:
    assert basics.merge_counts({}, {}) == {}
    assert basics.merge_counts({"x": 4}, {"y": 5}) == {"x": 4, "y": 5}


def test_spread() -> None:
    assert basics.spread([]) == 0
    assert basics.spread([-2, 2]) == 4


def test_pad_number() -> None:
    assert basics.pad_number(1234, 2) == "1234"
    assert basics.pad_number(0, 3) == "000"


def test_slug() -> None:
    assert basics.slug("One") == "one"
    assert basics.slug("Two  Gaps") == "two-gaps"


def test_squeeze_spaces() -> None:
    assert basics.squeeze_spaces("") == ""
    assert basics.squeeze_spaces("x y  z") == "x y z"


def test_shorten() -> None:
    assert basics.shorten("abc", 3) == "abc"
    assert basics.shorten("", 2) == ""


def test_hide_card() -> None:
    assert basics.hide_card("1234") == "1234"
    assert basics.hide_card("987654") == "**7654"


def test_numbered() -> None:
    assert basics.numbered([]) == []
    assert basics.numbered(["a", "b", "c"]) == ["1. a", "2. b", "3. c"]


def test_drop_none() -> None:
    assert basics.drop_none([0, None]) == [0]
    assert basics.drop_none([]) == []


def test_fill_none() -> None:
    assert basics.fill_none([0, None, 3], 5) == [0, 5, 3]
    assert basics.fill_none([], 1) == []


def test_count_above() -> None:
    assert basics.count_above([4, 4], 4) == 0
    assert basics.count_above([], 0) == 0


def test_places_of() -> None:
    assert basics.places_of(["x"], "y") == []
    assert basics.places_of(["q", "q"], "q") == [0, 1]


def test_first_negative() -> None:
    assert basics.first_negative([0, 2]) == -1
    assert basics.first_negative([-9]) == 0


def test_swap_ends() -> None:
    assert basics.swap_ends([4]) == [4]
    assert basics.swap_ends([]) == []
    assert basics.swap_ends([1, 2, 3, 4]) == [4, 2, 3, 1]


def test_to_fahrenheit() -> None:
    assert basics.to_fahrenheit(0) == 32.0
    assert basics.to_fahrenheit(-40) == -40.0


def test_manhattan() -> None:
    assert basics.manhattan((2, -1), (-2, 1)) == 6


def test_boxes_needed() -> None:
    assert basics.boxes_needed(8, 4) == 2
    assert basics.boxes_needed(0, 3) == 0


def test_sign_word() -> None:
    assert basics.sign_word(-1) == "negative"
    assert basics.sign_word(0) == "zero"


def test_ticket_price() -> None:
    assert basics.ticket_price(5) == 0
    assert basics.ticket_price(6) == 5
    assert basics.ticket_price(18) == 9


def test_is_weekend() -> None:
    assert basics.is_weekend("SATURDAY")
    assert not basics.is_weekend("monday")


def test_parse_clock() -> None:
    assert basics.parse_clock("00:00") == 0
    assert basics.parse_clock("23:59") == 1439
