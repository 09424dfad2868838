from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from orchestra.tui.contents import diff_of
from orchestra.tui.page import MAX_LINE_LENGTH, Line, _wrapped
from tests.support.repos import commit_files, git, make_repo


def test_every_line_of_a_real_diff_has_its_own_number(tmp_path):
    old = [f"line {number}" for number in range(1, 31)]
    new = ["++ b/x", "diff --git a/x b/x", *old[:19], "@@ -1 +1 @@\f", *old[20:]]
    repo = make_repo(tmp_path, {"a b.txt": "\r\n".join(old), "from": "same\n"})
    commit_files(repo, {"a b.txt": "\r\n".join(new), "from": None, "to": "same\n", "x.bin": b"\0\1"})
    lines = list(diff_of(git(repo, "diff", "--binary", "HEAD^").encode()))

    numbered = [(int(line.margin), line.text) for line in lines if line.margin.strip()]
    for number, text in numbered:
        assert text[1:] == (old if text[0] == "-" else new)[number - 1].replace("\f", r"\x0c")
    assert [number for number, text in numbered if text[0] != " "] == [1, 2, 20, 22]
    assert [line.text for line in lines if line.text and not line.margin] == [
        "a b.txt",
        *("a/from b/to", "similarity index 100%", "rename from from", "rename to to"),
        *("x.bin", "new file mode 100644", "A binary file."),
    ]


@settings(max_examples=25)
@given(st.text("ab 界\t\n[/]", max_size=200), st.integers(12, 60))
def test_wrapping_fits_the_width_and_loses_nothing(text, width):
    rows = list(_wrapped(Line(text, margin="1 "), width))
    assert all(cell_len(row.margin + row.text.rstrip()) <= width for row in rows)
    assert "".join("".join(row.text for row in rows).split()) == "".join(text.split())


def test_an_endless_line_says_how_much_is_left_out():
    rows = list(_wrapped(Line("x" * (MAX_LINE_LENGTH + 1200)), 100))
    assert rows[-1].text.strip() == "[1,200 more characters]"
