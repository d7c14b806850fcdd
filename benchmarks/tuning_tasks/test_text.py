from text import (
    censor,
    count_label,
    dotted_line,
    free_name,
    hashtags,
    heading_level,
    mail_domain,
    numbered,
    page_list,
    parse_settings,
    shorten,
    sort_name,
    spoken_list,
    strip_comments,
    typed,
    underline,
)


def test_hashtags() -> None:
    assert hashtags("") == []
    assert hashtags("no tags") == []
    assert hashtags("#a #b #a") == ["a", "b", "a"]
    assert hashtags("c# is not #one") == ["one"]


def test_sort_name() -> None:
    assert sort_name("Alan Turing") == "Turing, Alan"
    assert sort_name("Cher") == "Cher"
    assert sort_name("a b c d") == "d, a b c"
    assert sort_name("Mary Ann Evans") == "Evans, Mary Ann"


def test_shorten() -> None:
    assert shorten("abc", 3) == "abc"
    assert shorten("abcd", 3) == "..."
    assert shorten("", 5) == ""
    assert shorten("abcdefgh", 6) == "abc..."
    assert shorten("hello", 9) == "hello"


def test_count_label() -> None:
    assert count_label(1, "cat") == "1 cat"
    assert count_label(0, "cat") == "no cats"
    assert count_label(2, "dog") == "2 dogs"
    assert count_label(11, "row") == "11 rows"


def test_spoken_list() -> None:
    assert spoken_list([]) == ""
    assert spoken_list(["a"]) == "a"
    assert spoken_list(["a", "b"]) == "a and b"
    assert spoken_list(["a", "b", "c", "d"]) == "a, b, c and d"


def test_numbered() -> None:
    assert numbered([]) == []
    assert numbered(["x"]) == ["1. x"]
    assert numbered(["a", "a", "b"]) == ["1. a", "2. a", "3. b"]
    assert numbered(["go on", ""]) == ["1. go on", "2. "]


def test_censor() -> None:
    assert censor("a b c", []) == "a b c"
    assert censor("NO no No", ["no"]) == "** ** **"
    assert censor("Cat in catalog", ["cat", "in"]) == "*** ** catalog"
    assert censor("Keep The Case", ["the"]) == "Keep *** Case"


def test_parse_settings() -> None:
    assert parse_settings("") == {}
    assert parse_settings("a=1") == {"a": "1"}
    assert parse_settings("a=b=c;d=") == {"a": "b=c", "d": ""}
    assert parse_settings(" x = 1 ;; y = two words ") == {"x": "1", "y": "two words"}


def test_strip_comments() -> None:
    assert strip_comments([]) == []
    assert strip_comments(["", "   ", " # x"]) == []
    assert strip_comments(["x#y#z"]) == ["x"]
    assert strip_comments(["  k ", "v # w"]) == ["  k", "v"]


def test_free_name() -> None:
    assert free_name("a", []) == "a"
    assert free_name("a", ["a"]) == "a-2"
    assert free_name("a", ["a-2"]) == "a"
    assert free_name("a", ["a", "a-3"]) == "a-2"
    assert free_name("b", ["b-3", "b", "b-2"]) == "b-4"


def test_mail_domain() -> None:
    assert mail_domain("nobody") == ""
    assert mail_domain("a@b.c") == "b.c"
    assert mail_domain("X@Y") == "y"
    assert mail_domain("") == ""
    assert mail_domain("me@") == ""


def test_typed() -> None:
    assert typed("") == ""
    assert typed("<<a") == "a"
    assert typed("ab<<<c") == "c"
    assert typed("abc") == "abc"
    assert typed("ab<c<d") == "ad"


def test_heading_level() -> None:
    assert heading_level("# A # b") == 1
    assert heading_level("plain") == 0
    assert heading_level("####### deep") == 0
    assert heading_level("###") == 0
    assert heading_level("###### six") == 6
    assert heading_level("") == 0


def test_underline() -> None:
    assert underline("", "-") == ["", ""]
    assert underline("a b", "-") == ["A B", "---"]
    assert underline("Q", "~") == ["Q", "~"]
    assert underline("Top 10", "*") == ["TOP 10", "******"]


def test_dotted_line() -> None:
    assert dotted_line("a", "b", 4) == "a..b"
    assert dotted_line("long title", "12", 5) == "long title..12"
    assert dotted_line("", "", 3) == "..."
    assert dotted_line("End", "100", 12) == "End......100"
    assert dotted_line("ab", "c", 4) == "ab..c"


def test_page_list() -> None:
    assert page_list("4") == [4]
    assert page_list("9-11") == [9, 10, 11]
    assert page_list("3-3,1") == [1, 3]
    assert page_list("1-3,2-5") == [1, 2, 3, 4, 5]
    assert page_list("20,10") == [10, 20]
