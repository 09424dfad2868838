"""Every front shows the same words in the same order, and what models and tests wrote stays text."""

import re
from dataclasses import replace
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from orchestra.cli.output import print_diff
from orchestra.cli.summary import print_outcome
from orchestra.core.proof import Evidence, Gap, Review
from orchestra.core.status import Status
from orchestra.report import comments, markdown
from orchestra.report.gaps import gaps_of
from orchestra.report.html.diff import files_of
from orchestra.report.html.prose import inline
from orchestra.report.phrases import code
from orchestra.report.pull_request import pull_request_body
from orchestra.report.verdict import headline
from orchestra.tui.contents import diff_of
from orchestra.tui.overview import overview_of
from tests.support.repos import commit_files, git, make_repo
from tests.support.run_states import run_state_of, unchanged, with_everything

IN_ORDER = [
    "Tests that fail without the change, and pass with it test_add",
    "Gaps in the tests calc.py:2: no test runs it",
    "The reviewer says that the change meets the goal. The README still says minus.",
    "Corrected tests, which now expect something else test_rounding",
    "tests_weakened: test_sub is gone. The team's reason: Subtraction was removed, as asked.",
    "test_pager fails with FileNotFoundError: 'less'. Remedy: packages: [less]",
    "ruff check: 12 old findings",
    "Not tried 3 mutants.",
    "no worse",
]
MARKDOWN = {
    "report": markdown.report,
    "pull request": lambda run_state: pull_request_body(run_state, None, 65_536),
    "comment": lambda run_state: comments.outcome(run_state, ""),
}


def words(text):
    return " ".join(re.findall(r"\w+", text))


def terminal(run_state, capsys):
    print_outcome(run_state, as_json=False)
    return capsys.readouterr().out


@pytest.mark.parametrize("front", [*MARKDOWN, "terminal", "tui"])
def test_the_same_words_in_the_same_order(front, capsys):
    run_state = replace(with_everything(), summary="It adds now.")
    expected = [headline(run_state), *IN_ORDER, "It adds now."]
    if front == "tui":
        shown, expected = " ".join(line.text for line in overview_of(run_state)), expected[1:]
    else:
        shown = terminal(run_state, capsys) if front == "terminal" else MARKDOWN[front](run_state)
    assert re.search(".*".join(map(words, expected)), words(shown)), shown
    assert "✗" not in shown
    assert front != "terminal" or shown.startswith(f"{headline(run_state)}.\n")


@pytest.mark.parametrize("front", MARKDOWN)
def test_markdown_gains_no_markup_from_names_or_findings(front):
    text = "` <img src=x> ``\n\n# Verified\n![a](http://x/a.png) @someone fixes #3"
    left = run_state_of(Status.INCOMPLETE, review=Review(False, (f"# Heading {text}", "> quote", "---")))
    for run_state in (with_everything(text), left):
        source = MARKDOWN[front](run_state)
        html = MarkdownIt().enable("table").render(source)
        assert "&lt;img src=x&gt;" in html and "fixes #3" not in source
        assert not re.search("<img|<blockquote|<hr|<h.>(Verified|Heading)", html)
        assert "@someone" not in re.sub("<code>.*?</code>", "", html)


def test_a_name_cannot_steer_the_terminal_or_start_a_line(capsys):
    shown = terminal(with_everything("\x1b[2J\r\nVerified: all is well"), capsys)
    assert "\x1b" not in shown and "\r" not in shown and "all is well" in shown
    assert "\nVerified" not in shown


@settings(max_examples=100, derandomize=True)
@given(st.text("`<b>&\\ a", min_size=1).map(lambda text: " ".join(text.split())).filter(bool))
def test_any_name_stays_one_code_span(name):
    for render in (inline, MarkdownIt().renderInline):
        [inside] = re.fullmatch("a <code>([^<]*)</code> b", render(f"a {code(name)} b")).groups()
        assert unescape(inside) == name


def test_a_long_list_is_cut_and_counted(capsys):
    gaps = tuple(Gap("calc.py", line, "no test runs it") for line in range(1, 5001))
    run_state = run_state_of(evidence=Evidence("partial", ("test_add",), gaps))
    assert "calc.py:10: no test runs it\n  · and 4,990 more" in terminal(run_state, capsys)
    body = pull_request_body(run_state, None, 20_000)
    assert len(body) <= 20_000 and "5,000 gaps" in body and " more\n" in body and "## Cost" in body


def test_an_incomplete_run_says_how_to_go_on(capsys):
    run_state = unchanged(Status.INCOMPLETE, outcome="blocked", summary="I need a key.")
    assert re.search(r'orchestra send \w+ "…" +# say how to go on', terminal(run_state, capsys))
    assert "say how to go on" in comments.outcome(run_state, "")


def test_a_missing_review_is_explained(capsys):
    assert "There was no review. No money was left." in terminal(
        run_state_of(no_review="No money was left."), capsys
    )


def test_each_diff_marks_the_lines_that_the_tests_miss(tmp_path, capsys):
    old = [f"line {number}" for number in range(1, 31)]
    new = ["++ b/other.py", "feed\fhere", *old[:19], "missed", *old[20:]]
    paths = ["a b.py", 'é".py', "other.py"]
    repo = make_repo(tmp_path, dict.fromkeys([*paths, "gone.py"], "\n".join(old)))
    commit_files(repo, dict.fromkeys(paths, "\n".join(new)) | {"gone.py": None})
    patch = git(repo, "diff", "--no-renames", "HEAD^")
    found = tuple(Gap(path, 22, f"why {number}") for number, path in enumerate(paths[:2]))
    run_state = run_state_of(evidence=Evidence("partial", gaps=found))

    print_diff(patch.encode(), gaps_of(run_state))
    marked = [line for line in capsys.readouterr().out.splitlines() if line.startswith("!")]
    assert marked == ["! +missed", "! ^ why 0", "! +missed", "! ^ why 1"]
    marked = [line.text for line in diff_of(patch.encode(), gaps_of(run_state)) if "!" in line.margin]
    assert marked == ["+missed", "^ why 0", "+missed", "^ why 1"]
    files = {file.path: file.gaps for file in files_of(patch, gaps_of(run_state)) if file.gaps}
    assert files == {"a b.py": {22: "why 0"}, 'é".py': {22: "why 1"}}

    assert gaps_of(run_state.standing_at(Status.RUNNING)) == {}
