import chores


def test_format_clock() -> None:
    assert chores.format_clock(0) == "00:00"
    assert chores.format_clock(1439) == "23:59"


def test_parse_numbers() -> None:
    assert chores.parse_numbers("") == []
    assert chores.parse_numbers("-4") == [-4]


def test_parse_setting() -> None:
    assert chores.parse_setting("a=b=c") == ("a", "b=c")
    assert chores.parse_setting(" x =y ") == ("x", "y")


def test_to_camel() -> None:
    assert chores.to_camel("one") == "one"
    assert chores.to_camel("a_b") == "aB"


def test_hashtags() -> None:
    assert chores.hashtags("none here") == []
    assert chores.hashtags("a#b #c") == ["#c"]


def test_only_digits() -> None:
    assert chores.only_digits("abc") == ""
    assert chores.only_digits("7") == "7"


def test_double_letters() -> None:
    assert chores.double_letters("") == ""
    assert chores.double_letters("a b") == "aa  bb"


def test_reverse_words() -> None:
    assert chores.reverse_words("") == ""
    assert chores.reverse_words("solo") == "solo"


def test_are_anagrams() -> None:
    assert not chores.are_anagrams("aab", "abb")
    assert chores.are_anagrams("a", "A")


def test_shared_start() -> None:
    assert chores.shared_start("a", "b") == ""
    assert chores.shared_start("carts", "cards") == "car"


def test_group_by_initial() -> None:
    assert chores.group_by_initial([]) == {}
    assert chores.group_by_initial(["z", "zed"]) == {"z": ["z", "zed"]}


def test_tally_votes() -> None:
    assert chores.tally_votes([]) == {}
    assert chores.tally_votes(["x"]) == {"x": 1}


def test_passed_students() -> None:
    assert chores.passed_students({}) == []
    assert chores.passed_students({"z": 99, "y": 49, "x": 51}) == ["x", "z"]


def test_youngest_first() -> None:
    assert chores.youngest_first([]) == []
    assert chores.youngest_first([("x", 2), ("y", 3), ("z", 1)]) == ["z", "x", "y"]


def test_missing_keys() -> None:
    assert chores.missing_keys({}, ["z", "y"]) == ["z", "y"]
    assert chores.missing_keys({"k": 0}, ["k"]) == []


def test_diagonal() -> None:
    assert chores.diagonal([]) == []
    assert chores.diagonal([[1, 2, 3], [4, 5, 6], [7, 8, 9]]) == [1, 5, 9]


def test_transpose() -> None:
    assert chores.transpose([[1, 2, 3]]) == [[1], [2], [3]]


def test_identity_grid() -> None:
    assert chores.identity_grid(0) == []
    assert chores.identity_grid(3) == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_countdown() -> None:
    assert chores.countdown(0) == []
    assert chores.countdown(1) == [1]


def test_times_table() -> None:
    assert chores.times_table(0) == [0, 0, 0, 0, 0]
    assert chores.times_table(-2) == [-2, -4, -6, -8, -10]


def test_divisors_of() -> None:
    assert chores.divisors_of(1) == [1]
    assert chores.divisors_of(49) == [1, 7, 49]


def test_count_set_bits() -> None:
    assert chores.count_set_bits(0) == 0
    assert chores.count_set_bits(255) == 8


def test_next_multiple() -> None:
    assert chores.next_multiple(10, 5) == 10
    assert chores.next_multiple(1, 7) == 7


def test_percent_of() -> None:
    assert chores.percent_of(0, 0) == 0.0
    assert chores.percent_of(5, 5) == 100.0


def test_top_three() -> None:
    assert chores.top_three([2]) == [2]
    assert chores.top_three([5, 5, 5, 1]) == [5, 5, 5]


def test_drop_repeats() -> None:
    assert chores.drop_repeats([]) == []
    assert chores.drop_repeats([3, 3, 3]) == [3]


def test_same_ends() -> None:
    assert not chores.same_ends([])
    assert not chores.same_ends([1, 2])


def test_ranges_overlap() -> None:
    assert not chores.ranges_overlap((1, 2), (4, 5))
    assert not chores.ranges_overlap((6, 9), (1, 2))
    assert chores.ranges_overlap((2, 3), (0, 9))


def test_mismatches() -> None:
    assert chores.mismatches("", "") == 0
    assert chores.mismatches("abc", "xyz") == 3


def test_plural() -> None:
    assert chores.plural(1, "dog") == "1 dog"
    assert chores.plural(0, "egg") == "0 eggs"


def test_strip_comment() -> None:
    assert chores.strip_comment("  y") == "  y"
    assert chores.strip_comment("# all") == ""


def test_indent_of() -> None:
    assert chores.indent_of("a ") == 0
    assert chores.indent_of("    x  ") == 4


def test_has_repeats() -> None:
    assert not chores.has_repeats([])
    assert not chores.has_repeats([3, 4])


def test_only_in_first() -> None:
    assert chores.only_in_first([], [1]) == []
    assert chores.only_in_first([5, 5, 4], []) == [5, 5, 4]


def test_neighbour_pairs() -> None:
    assert chores.neighbour_pairs([]) == []
    assert chores.neighbour_pairs([8]) == []


def test_split_at() -> None:
    assert chores.split_at([], 0) == ([], [])
    assert chores.split_at([2, 9, 0], 4) == ([2, 0], [9])


def test_staircase() -> None:
    assert chores.staircase(0) == []
    assert chores.staircase(1) == ["*"]


def test_is_strong_password() -> None:
    assert not chores.is_strong_password("abc1")
    assert not chores.is_strong_password("abcdefghij")


def test_total_length() -> None:
    assert chores.total_length([]) == 0
    assert chores.total_length(["", "x"]) == 1


def test_scale_recipe() -> None:
    assert chores.scale_recipe({}, 2) == {}
