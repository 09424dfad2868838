"""An engine states its outcome in the last lines of its final message, however a model formats them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.agents.engines.conversation import moved
from orchestra.agents.engines.final_message import find_error, read_outcome
from orchestra.agents.outcome import OUTCOMES, Outcome
from orchestra.core.messages import Reply


@pytest.mark.parametrize(
    "ending",
    [
        "Outcome: done\nTitle: Fix `add`",
        "\r\nOUTCOME: Done.\r\ntitle: Fix `add`\r\nTest changes: none\r\n",
        "**Outcome:** `done`\n\n**Title:** Fix `add`\n\n**Test changes**: N/A",
        "---\n- Title: Fix `add`\n- Outcome: **done**\n- test_changes: None (only added a test)",
        "## Outcome\n\ndone\nTitle: Fix `add`",
        "**Outcome:**\r\n`done`\r\nTitle: Fix `add`",
        "```\nOutcome: done\nTitle: Fix `add`\n```",
    ],
)
def test_the_lines_are_read_in_any_usual_form(ending):
    assert read_outcome(f"It adds.\n\n{ending}") == Outcome("It adds.", "Fix `add`", outcome="done")


@pytest.mark.parametrize(
    "text", ["It adds.", "Outcome: unclear", "Title: A book", "The outcome: done", "## Outcome\nFine.", ""]
)
def test_a_message_without_an_outcome_is_all_summary(text):
    assert read_outcome(text) == Outcome(text)


def test_the_last_outcome_counts_and_its_reason_is_kept():
    outcome = read_outcome("I hoped for\nOutcome: done\nbut no.\nOutcome: blocked - there is no database")
    assert outcome.outcome == "blocked"
    assert outcome.text == "I hoped for\nOutcome: done\nbut no.\n\nthere is no database"


def test_a_reason_for_changing_tests_may_take_several_lines():
    outcome = read_outcome("Gone.\nOutcome: not needed\nTest changes: No caller is left,\nso its test went.")
    assert (outcome.outcome, outcome.test_changes) == ("not_needed", "No caller is left,\nso its test went.")


def test_only_an_answer_that_claims_success_must_fit_the_schema():
    schema = {"type": "integer"}
    assert find_error(Reply("```json\n5\n```\nOutcome: answered"), schema) is None
    assert find_error(Reply("No access.\nOutcome: blocked"), schema) is None
    assert "is not JSON" in find_error(Reply("Five.\nOutcome: answered"), schema)


@given(st.text(), st.sampled_from(OUTCOMES))
def test_a_stated_outcome_is_found_after_any_text(text, outcome):
    read_outcome(text)
    assert read_outcome(f"{text}\nOutcome: {outcome}").outcome == outcome


def test_only_the_clone_s_own_path_is_moved():
    text = r"cd /workspace; cat /workspace/a src/workspace /workspaces\n/workspace"
    assert moved(text, "/workspace", "/new") == r"cd /new; cat /new/a src/workspace /workspaces\n/new"
