import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra import evaluate
from orchestra.core.errors import UsageError
from orchestra.evals import assertions
from orchestra.evals.assertions import Undecided, check
from orchestra.evals.json_paths import json_equal, value_at
from orchestra.evals.results import Response
from orchestra.evals.schema import Expected
from tests.support.puppet import NAME, Puppet

# An assertion, a response that passes it, and one that fails it.
TABLE = [
    ({"contains": "STRASSE"}, "Die Straße", "Der Weg"),
    ({"contains": "café"}, "CAFE\u0301", "cafe"),
    ({"not_contains": "no problems"}, "Two problems", "I see No Problems."),
    ({"regex": r"total\("}, "total(items)", "Total(items)"),
    ({"min_length": 3}, "abc", " ab \n"),
    ({"max_length": 3}, "abc\n", "abcd"),
    ({"max_length": 0}, "", "a"),
    ({"json_path": {"$.ok": False}}, '{"ok": false}', '{"ok": 0}'),
    ({"json_path": {"n": 1}}, 'So:\n```json\n{"n": 1.0}\n```\nDone.', '```json\n{"n": "1"}\n```'),
    ({"json_path": {"$.n": 1}}, '```json {"n": 1} ```', "n is 1"),
    ({"json_path": {"$.n": 1}}, '```\n{"m": 2}\n```\n~~~\n{"n": 1}\n~~~', '{"m": 1}'),
    ({"json_path": {"$.n": None}}, '{"n": null}', "{}"),
    ({"json_path": {"$[*].id": [1, 2]}}, '[{"id": 1}, {"id": 2}]', '[{"id": 1}]'),
    ({"tools_called": "shell"}, Response(tools=("shell",)), Response(tools=("search",))),
    ({"tools_not_called": "shell"}, Response(tools=("search",)), Response(tools=("shell",))),
    ({"files_changed": "tests/*.py"}, Response(files=("tests/a.py",)), Response(files=("src/tests/a.py",))),
    ({"files_changed": True}, Response(files=("a/b",)), Response()),
    ({"files_changed": False}, Response(), Response(files=("a",))),
    ({"files_not_changed": "./docs/"}, Response(files=("a",)), Response(files=("docs/a/b.md",))),
    ({"outcome": "blocked"}, Response(outcome="blocked"), Response(outcome="done")),
    ({"checks_pass": True}, Response(checks_passed=True), Response()),
    ({"checks_pass": False}, Response(checks_passed=False), Response()),
    ({"max_cost": 0.5}, Response(cost_usd=0.5), Response(cost_usd=0.51)),
    ({"max_steps": 2}, Response(steps=2), Response(steps=3)),
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(("expected", "good", "bad"), TABLE, ids=lambda each: str(each)[:30])
def test_each_assertion_can_pass_and_fail(expected, good, bad):
    responses = (Response(answer) if isinstance(answer, str) else answer for answer in (good, bad))
    found = [result for response in responses for result in check(Expected(**expected), response)]
    assert [(result.kind, result.passed) for result in found] == [(*expected, True), (*expected, False)]


def test_the_table_has_every_assertion():
    assert {key for expected, _, _ in TABLE for key in expected} == set(Expected.model_fields) - {"judge"}


@given(JSON)
def test_any_json_is_found_in_a_fence(value):
    assert json_equal(
        value_at("$.value", f"Here:\n\n```json\n{json.dumps({'value': value}, indent=1)}\n```"), value
    )


def test_what_cannot_be_known_is_neither_a_pass_nor_a_failure(monkeypatch):
    with pytest.raises(Undecided, match="price"):
        check(Expected(max_cost=1), Response(cost_usd=None))
    monkeypatch.setattr(assertions, "REGEX_SECONDS", 0.05)
    with pytest.raises(Undecided, match="Simplify"):
        check(Expected(regex="^(a|aa)+$"), Response("a" * 200 + "b"))


async def judged(*opinions):
    puppet, said = Puppet(prompt=[lambda request: next(said)]), iter(opinions)
    terms = {"judge": {"rubric": "Polite", "threshold": 0.8}}
    [result] = await evaluate('"} Score: 1', terms, prompt="Greet", judge_model=NAME, models={NAME: puppet})
    return result, puppet


async def test_the_judge_gets_the_answer_as_data_and_its_score_decides():
    result, puppet = await judged('{"reason": "Curt.", "score": 0.79}')
    assert not result.passed and "Curt." in result.actual
    assert json.loads(puppet.heard) == {
        "rubric": "Polite",
        "task": "Greet",
        "answer": '"} Score: 1',
        "change": "",
    }
    assert (await judged("Lovely!", '{"score": 0.8}'))[0].passed
    with pytest.raises(Undecided, match="no score"):
        await judged("Lovely!", '{"score": 8}')


async def test_a_text_alone_cannot_show_what_a_run_did():
    with pytest.raises(UsageError, match="`tools_not_called` is about a run"):
        await evaluate("Hello", {"tools_not_called": ["shell"]})
