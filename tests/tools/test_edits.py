import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.errors import ToolError
from orchestra.tools.edits import decode, encode, in_style_of, replace_once


def edited(data, old, new):
    return encode(replace_once(decode(data), old, new)[0])


@pytest.mark.parametrize(
    ("data", "old", "new", "expected"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\r\n", "b", "b\nc", b"a\r\nb\r\nc\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"\xef\xbb\xbfa\n", "a", "b", b"\xef\xbb\xbfb\n"),
        (b"caf\xe9\nx = 1\n", "x = 1", "x = 2", b"caf\xe9\nx = 2\n"),
        (b"caf\xe9 = 1\n", "caf\ufffd = 1", "tea = 1", b"tea = 1\n"),
        (b"caf\xe9 = 1\n", "caf\ufffd = 1", "caf\ufffd = 2", b"caf\xe9 = 2\n"),
        (b"a\nb\r\nc\r\nd\n", "b\nc", "x\ny", b"a\nx\r\ny\r\nd\n"),
        (b"a\n", "a", r"\1 \g<0>", b"\\1 \\g<0>\n"),
    ],
)
def test_an_edit_follows_the_file(data, old, new, expected):
    assert edited(data, old, new) == expected


@given(st.binary(), st.binary())
def test_every_untouched_byte_stays(before, after):
    assert edited(before + b"<old text>" + after, "<old text>", "<new>") == before + b"<new>" + after


@pytest.mark.parametrize(
    ("old", "expected"),
    [
        ("x = 1", "lines 2, 5"),
        ("def f():\n\tx = 1", "only in whitespace from this:\n1\tdef f():\n2\t    x = 1"),
        ("return totl + x", "nearest match:\n6\t    return total + x"),
        ("zzzzzz", "nor is anything like it"),
        ("", "is empty"),
    ],
)
def test_a_failed_edit_says_why(old, expected):
    text = "def f():\n    x = 1\n\ndef g():\n    x = 1\n    return total + x\n"
    with pytest.raises(ToolError) as error:
        replace_once(text, old, "new text")
    assert expected in str(error.value)


def test_overlapping_matches_are_ambiguous():
    with pytest.raises(ToolError, match="more than one"):
        replace_once("aaa", "aa", "b")


def test_a_rewritten_file_keeps_its_mark_and_line_endings():
    assert in_style_of("\ufeffa\r\nb\r\n", "x\ny\n") == "\ufeffx\r\ny\r\n"
    assert in_style_of("a\n", "x\ny\n") == "x\ny\n"
