import ast
import difflib
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from orchestra.environment import apply_patch
from orchestra.environment.apply_patch import PatchError, apply, parse, updated

TWO_CLASSES = "class A:\n    def f(self):\n        return 1\n\nclass B:\n    def f(self):\n        return 1\n"


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch", ""])


def edited(text, *lines, remarks=None):
    (part,) = parse(patch("*** Update File: f", *lines))
    return updated(text, part.hunks, [] if remarks is None else remarks)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run.sh").write_text("echo a\n")
    Path("run.sh").chmod(0o755)
    Path("old").write_text("x\n")
    Path("latin").write_bytes(b"caf\xe9\nx\n")
    return tmp_path


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_files_are_added_moved_and_deleted(folder):
    report = apply(
        patch(
            *("*** Add File: a b/new.txt", "+one", "", "+three", ""),
            *("*** Update File: run.sh", "*** Move to: bin/run.sh", "@@", "-echo a", "+echo b"),
            *("*** Update File: latin", " caf\ufffd", "-x", "+y"),
            "*** Delete File: old",
        )
    )
    assert report == ["Added a b/new.txt", "Moved run.sh to bin/run.sh", "Updated latin", "Deleted old"]
    assert files(folder) == {
        "a b/new.txt": b"one\n\nthree\n",
        "bin/run.sh": b"echo b\n",
        "latin": b"caf\xe9\ny\n",
    }
    assert Path("bin/run.sh").stat().st_mode & 0o111


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (
            ["*** Update File: run.sh", "-echo z", "+echo b"],
            "run.sh: these lines are not in the file:\necho z",
        ),
        (["*** Update File: run.sh", "@@ def f():", "+x"], "no line starts with 'def f():'"),
        (["*** Update File: run.sh", " echo a"], "no line that starts with `+` or `-`"),
        (["*** Update File: run.sh", "echo a"], "Line 4 of the patch is out of place"),
        (["*** Update File: run.sh", "*** Move to: latin"], "latin exists already"),
        (["*** Update File: gone", "+x"], "gone: there is no such file"),
        (["*** Update File: latin", "+é"], "only ASCII"),
        (["*** Add File: run.sh", "+x"], "exists already"),
        (["*** Add File: run.sh/x", "+x"], "run.sh is a file"),
    ],
)
def test_a_patch_that_does_not_fit_changes_nothing(folder, lines, cause):
    before = files(folder)
    with pytest.raises(PatchError) as raised:
        apply(patch("*** Delete File: old", *lines))
    assert cause in str(raised.value)
    assert files(folder) == before


def test_anchors_choose_between_equal_lines():
    change, remarks = ["-        return 1", "+        return 2"], []
    second = TWO_CLASSES[:-2] + "2\n"
    assert edited(TWO_CLASSES, "@@ class B", "@@     def f(self):", *change) == second
    assert edited(TWO_CLASSES, "@@ -6,2 +6,2 @@ class B:", *change) == second
    assert edited(TWO_CLASSES, *change, "*** End of File") == second
    assert edited(TWO_CLASSES, *change, remarks=remarks) == TWO_CLASSES.replace("1", "2", 1)
    assert remarks == ["a hunk was applied at old line 3, and also fits at 7"]


def test_context_lines_keep_the_space_that_the_file_has():
    assert edited("\ta  \nb\n", "     a", "-b", "+c") == "\ta  \nc\n"


LINES = st.lists(st.text("ab +-@*\t", max_size=4), min_size=1, max_size=12, unique=True)


@given(LINES, LINES, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]), st.booleans())
def test_a_diff_turns_one_file_into_the_other_in_its_own_style(old, new, ending, mark, is_ended):
    assume(old != new and (is_ended or (len(old) > 1 and old[-1] and new[-1])))

    def saved(lines):
        return mark + ending.join(lines) + ending * is_ended

    diff = list(difflib.unified_diff(old, new, lineterm="", n=1))[2:]
    assert edited(saved(old), *diff) == saved(new)


@given(
    st.lists(
        st.sampled_from(["*** Update File: f", "*** Add File: g", "@@", "@@ a", " a", "-a", "+b", "", "?"])
    )
)
def test_any_lines_give_a_result_or_a_patch_error(lines):
    try:
        results = [updated("a\na\n", part.hunks, []) for part in parse(patch(*lines))]
    except PatchError:
        return
    assert all(set(result.split()) <= {"a", "b"} for result in results)


def test_the_command_keeps_to_the_syntax_of_the_oldest_sandbox():
    assert ast.parse(Path(apply_patch.__file__).read_text(), feature_version=(3, 8)).body
