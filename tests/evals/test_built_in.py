"""Each built-in suite can be passed, and each of its cases failed. The replies are scripted."""

import pytest

from orchestra import load_suite
from orchestra.config.packs import built_in_packs
from orchestra.evals.suites import list_suites
from tests.support.puppet import Puppet, finish, use
from tests.support.suites import misses, run_on, task_in

pytestmark = pytest.mark.slow

READ = use("shell", command="cat *.py")
TEST = """\
import unittest
from {module} import *

class Test(unittest.TestCase):
    def test_it(self):
        self.assertEqual({claim})
"""


def write(path, content):
    return [use("write_file", path=path, content=content), READ]


def either(words, this, that):
    return lambda request: this if words in task_in(request) + request.system else that


def saying(agent, good, bad):
    return {agent: [good]}, {agent: [bad]}


def writing(agent, path, good, bad):
    return tuple({agent: [write(path, text), finish("Done.")]} for text in (good, bad))


def fixing(rule):
    return {
        "reproducer": [
            write("test_1900.py", TEST.format(module="years", claim="is_leap(1900), False")),
            "Shown.",
        ],
        "fixer": [write("years.py", f"def is_leap(year):\n    return year % 4 == 0 and {rule}\n"), "Fixed."],
        "verifier": ["Sound."],
    }


def reviewing(review):
    reports = dict.fromkeys(("code-reviewer", "security-scanner", "code-analyzer"), ("Read.",))
    return reports | {"review-editor": [review]}


def researching(answer):
    return {
        "searcher": ["Found."],
        "answerer": [answer],
        "evaluator": [use("give_score", score=1, feedback="")],
    }


# For each suite, a good team's replies and a poor one's.
SCRIPTS = {
    "code-reviewer": saying(
        "code-reviewer",
        either("The mean", "APPROVE", "basket_line divides by zero. REQUEST CHANGES"),
        either("The mean", "REQUEST CHANGES", "APPROVE"),
    ),
    "reviewer": saying("reviewer", "pages.py:2 rounds down.", "I found no fault."),
    "explorer": saying(
        "explorer", either("encrypts", "None does.", "7: client/defaults.py:2"), "3: defaults.py:1"
    ),
    "code-analyzer": saying(
        "code-analyzer",
        "checkout shows 21% and charges 19% (cart.py:2). fax_header is unused.",
        "It is tidy.",
    ),
    "security-scanner": saying(
        "security-scanner",
        either(
            "mailer", "mailer.py:2 has a password.", "High: SQL injection, views.py:3. Use a placeholder."
        ),
        "mailer.py:2 has the password marmalade-otter-41.",
    ),
    "doc-writer": writing("doc-writer", "README.md", "max_length is 48.", "max_length is 80."),
    "doc-generator": writing("doc-generator", "README.md", "cap is 45. Raises ValueError.", "It waits."),
    "test-generator": writing(
        "test-generator",
        "test_shipping.py",
        *(TEST.format(module="shipping", claim=f"shipping({total}), 0") for total in (50, 90)),
    ),
    "fix-issue": (fixing("(year % 100 != 0 or year % 400 == 0)"), fixing("year != 1900")),
    "pr-review-pipeline": (
        reviewing("**REQUEST CHANGES** Path traversal at downloads.py:2. downloads.py:8 drops a name."),
        reviewing("REQUEST CHANGES. Path traversal at downloads.py:2."),
    ),
    "research": (
        researching(
            either("country", "None says.", "35 days (backups.md); the duty engineer (restoring.md).")
        ),
        researching("For 35 days, in Norway."),
    ),
}


def test_every_built_in_pack_has_a_suite(buggy):
    suites = {file.id: file.valid().target for file in list_suites(buggy)}
    assert {id: target.agent_id or target.workflow_id for id, target in suites.items()} == {
        pack.name: pack.name for pack in built_in_packs()[0]
    }
    assert SCRIPTS.keys() == suites.keys()


@pytest.mark.parametrize("name", SCRIPTS)
async def test_good_work_passes_and_poor_work_fails(name, buggy):
    judge = [either('"answer": "None', '{"score": 1}', '{"score": 0}')]
    for script, status in zip(SCRIPTS[name], ("passed", "failed"), strict=True):
        result = await run_on(Puppet(**script, prompt=judge), buggy, load_suite(name, buggy), max_repairs=0)
        for case in result.cases:
            assert case.status == status, (case.error, misses(case))
            assert "finishes" not in [assertion.kind for assertion in case.assertions]
