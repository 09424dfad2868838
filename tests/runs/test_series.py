import pytest

from orchestra.cli.run_options import issue_numbers
from orchestra.config.run_request import RunRequest
from orchestra.core.errors import UsageError
from orchestra.runs.series import MAX_RUNS, plan_stack, read_checklist

LIST = "# Export\n\n- [x] Read\n- [ ] Write\n  as CSV\n\n  - [ ] quoted\n2. [ ] Document\n"


def planned(text):
    return plan_stack(RunRequest(), read_checklist(text), "goal.md")


def test_each_open_item_is_a_run_that_knows_its_place():
    second, third = planned(LIST)
    assert second.request.goal.startswith("Write\nas CSV\n\n- [ ] quoted\n\nThis is step 2 of 3 of “Export”.")
    assert "1. Read (done)" in second.request.goal and "3. Document (for later)" in second.request.goal
    assert (second.needs, third.needs) == ((), ("step 2",))
    assert planned("\ufeff" + LIST.replace("\n", "\r\n")) == [second, third]


@pytest.mark.parametrize(
    ("text", "has_prose"),
    [
        (LIST, False),
        ("Export\n======\n- [ ] a\n- [ ] b", False),
        ("# Export\nIt is done when:\n- [ ] a\n- [ ] b", True),
        ("- [ ] a\n- [ ] b\n\nBe careful.", True),
        ("- [ ] a\n- a plain item", True),
    ],
)
def test_prose_is_told_from_a_title(text, has_prose):
    assert read_checklist(text).has_prose is has_prose


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- [x] a\n- [X] b", "Every item is ticked"),
        ("```\n- [ ] a\n```", "no checklist"),
        ("- [ ] a\n- [ ]\n", "goal.md:2: This item is empty"),
        ("- [ ] a\n" * (MAX_RUNS + 1), f"at most {MAX_RUNS}"),
    ],
    ids=range(4),
)
def test_a_checklist_that_cannot_run_is_refused(text, cause):
    with pytest.raises(UsageError, match=cause):
        planned(text)


def test_issue_numbers_come_repeated_or_with_commas():
    assert issue_numbers(["3,1", "#2, 3"]) == [3, 1, 2]
    for wrong in ("0", "x", "", "1-3"):
        with pytest.raises(UsageError, match="takes numbers"):
            issue_numbers([wrong])
