import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.errors import ToolError
from orchestra.tools.edits import decode, encode, in_style_of, replace


def edited(data, old, new):
    return encode(replace(decode(data), old, new)[0])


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


TEXT = st.binary().map(lambda data: b"#" + data.replace(b"\0", b""))


@given(TEXT, TEXT)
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
        replace(text, old, "new text")
    assert expected in str(error.value)


def test_overlapping_matches_are_ambiguous():
    with pytest.raises(ToolError, match="more than one"):
        replace("aaa", "aa", "b")


def test_a_rewritten_file_keeps_its_mark_and_line_endings():
    assert in_style_of("\ufeffa\r\nb\r\n", "x\ny\n") == "\ufeffx\r\ny\r\n"
    assert in_style_of("a\n", "x\ny\n") == "x\ny\n"


@pytest.mark.parametrize(
    ("encoding", "old", "new", "cause"),
    [
        ("cp1252", "x = 1", "x = 'olá'", "not valid UTF-8.*`á`"),
        ("cp1252", "café", "tea", "not valid UTF-8.*`é`"),
        ("cp1252", "caf\ufffd", "caf\ufffd caf\ufffd", "not valid UTF-8"),
        ("utf-16", "x", "y", "UTF-16"),
        ("utf-16-be", "x = 1", "x = 2", "UTF-16"),
    ],
)
def test_encodings_are_never_mixed_or_converted(encoding, old, new, cause):
    text = "# café\nx = 1\n"
    with pytest.raises(ToolError, match=cause):
        edited(text.encode(encoding), old, new)
    with pytest.raises(ToolError, match=r"not (valid )?UTF-8"):
        in_style_of(decode(text.encode(encoding)), "olá\n")
    assert edited(text.encode(), "café", "olá") == "# olá\nx = 1\n".encode()


def test_ascii_may_replace_a_file_in_an_encoding_that_includes_it():
    assert in_style_of(decode(b"caf\xe9\r\n"), "tea\n") == "tea\r\n"
