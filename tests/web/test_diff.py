"""The diff that a page shows, against Git's own."""

import html
import re
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from orchestra.report.html.diff import PART_LINES, files_of
from orchestra.report.html.highlight import visible
from tests.support.repos import commit_files, make_repo

AWKWARD = [
    "",
    " ",
    "x = 1",
    '"""',
    "<b>&amp;",
    "-- a",
    "++ b",
    "@@ -1 +1 @@",
    "diff --git a/x b/x",
    "\\",
    "é\f",
]
texts = st.lists(st.sampled_from(AWKWARD), max_size=25)


def diff(folder, *arguments):
    command = ["git", "diff", "--no-renames", *arguments]
    return files_of(subprocess.run(command, cwd=folder, capture_output=True).stdout.decode())


def shown(file, side):
    blocks = (block for part in file.parts for block in part.shown())
    lines = (line for block in blocks for line in (*block.same, *block.removed, *block.added))
    return {
        n: html.unescape(re.sub("<[^>]+>", "", line.text)) for line in lines if (n := getattr(line, side))
    }


@settings(max_examples=40)
@given(old=texts, new=texts)
def test_each_line_is_its_files_own_under_its_own_number(tmp_path_factory, old, new):
    folder = tmp_path_factory.mktemp("diff")
    for name, lines in (("old.py", old), ("new.py", new)):
        (folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    files = diff(folder, "--no-index", "--unified=100", "old.py", "new.py")
    assert len(files) == (old != new)
    for file in files:
        assert shown(file, "old") == dict(enumerate(map(visible, old), 1))
        assert shown(file, "new") == dict(enumerate(map(visible, new), 1))
        assert file.added - file.removed == len(new) - len(old)


def test_odd_files_are_named_and_explained(tmp_path):
    repo = make_repo(tmp_path, {"gone": "x\n", "dos.txt": "a\r\nb\r\n", "mixed.txt": "a\nb\n"})
    changes = {"gone": None, "dos.txt": "a\r\nc\r\n", "mixed.txt": "a\nb\r\n", "blob": b"\0", "empty": ""}
    commit_files(repo, changes | {'a b/"ü".txt': "end", "long.txt": "x\n" * 1000})
    files = {file.path: file for file in diff(repo, "HEAD~")}

    assert files["gone"].kind == "deleted"
    assert (files["blob"].note, files["empty"].note) == ("A binary file.", "An empty file.")
    assert shown(files["dos.txt"], "new") == {1: "a", 2: "c"}
    assert shown(files["mixed.txt"], "new") == {1: "a", 2: "b<U+000D>"}
    assert shown(files['a b/"ü".txt'], "new") == {1: "end  ⊘ no newline at the end"}
    assert list(shown(files["long.txt"], "new")) == list(range(1, 1001))
    assert max(map(len, files["long.txt"].parts)) <= PART_LINES
