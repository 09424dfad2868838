import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestra.report.commit_message import branch_name, commit_message, subject


@pytest.mark.parametrize(
    ("title", "goal", "expected"),
    [
        ("fix the total.", "Anything", "Fix the total"),
        ("fix(api): keep cents", "Anything", "fix(api): keep cents"),
        (None, "# The total is wrong. It drops cents.\n\nMore", "The total is wrong"),
        (None, "word " * 40, "Word" + " word" * 13 + " w…"),
    ],
)
def test_the_subject(title, goal, expected):
    assert subject(title, goal) == expected


def test_the_body_is_wrapped_and_closes_no_issue():
    message = commit_message("Subject", "Fixes #12. " + "word " * 40, "abc")
    assert max(map(len, message.splitlines())) <= 72
    assert "Fixes #12" not in message
    assert message.endswith("\n\nOrchestra-Run: abc")


def test_a_branch_is_named_after_the_first_line():
    assert branch_name("\nFix add\n\nIt subtracts.", "abc") == "orchestra/fix-add-abc"


@settings(max_examples=25)
@given(st.text())
def test_any_goal_makes_a_valid_branch(goal):
    subprocess.run(["git", "check-ref-format", f"refs/heads/{branch_name(goal, 'abc')}"], check=True)
