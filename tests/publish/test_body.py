import re

import pytest

from orchestra.core import proof
from orchestra.core.environment import Environment
from orchestra.core.proof import Check, Flag, Proof
from orchestra.core.spec import RunSpec
from orchestra.core.spending import Spending
from orchestra.core.status import Status
from orchestra.report.pull_request import linked_issue, pull_request_body
from orchestra.report.run_state import RunState
from orchestra.report.template import sections_of

TEMPLATE = """<!-- Thank you! -->
Description
===========
<!--
# Not a heading
-->

## Related issue
Fixes #
Fixes #123

## Type of change
- [ ] Bug fix

## How has this change been tested?
```
# Not one either
```
"""


def run_state(text="It adds now.", checks=1, names=("test_sum",)):
    spec = RunSpec("0123456789", text, "", "b" * 40, "main", "x", "", {}, "", Environment(), "host", issue=7)
    each = [Check(f"check-{n}", "failed", "passed", corrected=proof.Tests.of(names)) for n in range(checks)]
    found = Proof("c" * 40, True, tuple(each), (Flag("binary", "The change adds logo.png."),))
    return RunState(spec, Spending(), Status.SUCCEEDED, summary=text, plan=text, proof=found, head="c" * 40)


def test_the_template_is_filled_in_and_no_box_is_ticked():
    body = pull_request_body(run_state(), TEMPLATE, 65_536)
    sections = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n?)*)", body, re.M))
    assert list(sections) == [
        *("Flags", "Description", "Related issue", "Type of change", "How has this change been tested?"),
        *("Goal", "Plan", "Cost"),
    ]
    assert "**Verified:** the checks pass, and `check-0` failed without the change; look at" in body
    assert sections["Description"].strip() == "It adds now."
    assert sections["Type of change"].strip() == "- [ ] Bug fix"
    assert "| check-0 | failed | passed |" in sections["How has this change been tested?"]
    assert "expect something else**\n\n- `test_sum`" in body
    assert re.findall(r"(?:Fixes|Closes) #\d*", body) == ["Closes #7"]
    assert "Closes #7" in sections["Related issue"] and linked_issue(body) == 7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "template"),
    [("word " * 40_000, None), ("`<\n" * 30_000, TEMPLATE), ("short", "## Part\ntext\n" * 9_000)],
    ids=["one long line", "text that grows when escaped", "a huge template"],
)
def test_a_long_body_keeps_its_proof_flags_and_link(text, template):
    body = pull_request_body(
        run_state(text, 40, [f"test_{n}_" + "x" * 300 for n in range(20)]), template, 65_536
    )
    assert len(body) <= 65_536
    assert all(f"| check-{n} | failed | passed |" in body for n in range(40))
    assert "logo.png" in body and "Closes #7" in body and "## Cost" in body


@pytest.mark.parametrize(
    ("template", "heading"),
    [
        ("**Description**\n\nSay what you did.\n", "Description"),
        (
            "Fixes #\n\nChanges proposed in this pull request:\n\n* \n* \n",
            "Changes proposed in this pull request",
        ),
        ("### Summary\nacme/widgets#XXXX\n\nSay what you did.\n", "Summary"),
    ],
)
def test_an_answer_replaces_the_prompt_but_not_the_boxes_or_terms(template, heading):
    kept = "- [ ] I ran it\n\nBy submitting this, you agree."
    body = pull_request_body(run_state(), f"{template}\n{kept}", 65_536)
    assert f"## {heading}\n\nIt adds now.\n\n{kept}\n\n## " in body


def test_the_headings_of_a_text_stay_below_ours_and_a_long_goal_is_folded():
    text = "# Cause\n\nFix\n---\n\n```sh\n# a comment\n```\n"
    body = pull_request_body(run_state(text), None, 65_536)
    assert "## Goal\n\n### Cause\n\n#### Fix\n\n```sh\n# a comment\n```" in body
    assert "<details>" not in body
    assert "## Goal\n\n<details>" in pull_request_body(run_state(text * 40), None, 65_536)


@pytest.mark.parametrize(
    ("heading", "topic"),
    [
        ("## What does this change do, and why?", "summary"),
        ("## What is the new behaviour?", "summary"),
        ("## 🔧 Changes", "summary"),
        ("## Rationale for the change", "goal"),
        ("## Description of the problem", "goal"),
        ("## Was the change tested?", "proof"),
        ("**Which issue(s) this closes** *(optional)*:\nCloses #.", "link"),
        ("## Will users see a change?", ""),
        ("## Are there API changes?", ""),
        ("## What is the current behaviour?", ""),
        ("## What should reviewers look at?", ""),
        ("## Build options (only if you know what they do)", ""),
        ("## Issue type", ""),
        ("## Known issues", ""),
        ("## Related pull requests", ""),
        ("## Jira ticket", ""),
        ("## Additional context", ""),
        ("## Test environment", ""),
        ("## Verificación", ""),
    ],
)
def test_a_heading_gets_only_what_it_asks_for(heading, topic):
    _, section = sections_of(heading)
    assert (section.topic, section.text) == (topic, "")
