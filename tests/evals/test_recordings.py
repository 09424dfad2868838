import re

import pytest

from orchestra import run_suite
from orchestra.core.errors import UsageError
from tests.support.puppet import FINISH, FIX, Puppet
from tests.support.repos import commit_files
from tests.support.runs import CHECK
from tests.support.suites import TALKER, case, misses, run_on, suite_of

pytestmark = pytest.mark.slow

FILE = ".orchestra/suites/recordings/sample.json"
GREETING = suite_of(case("greets", contains="hi"))


async def replay(repo, suite, **more):
    return await run_suite(suite, repo=repo, replay=True, sandbox="host", setup=[], **more)


async def test_a_replay_needs_no_model_and_runs_the_tools_and_checks_again(buggy):
    suite = suite_of(case("fix", checks_pass=True, judge="It adds"), checks=[CHECK])
    await run_on(Puppet(FIX, FINISH, prompt=['{"score": 1}']), buggy, suite, record=True, max_repairs=0)

    dearer = suite_of(case("fix", checks_pass=True, judge="It adds", max_cost=0.01), checks=[CHECK])
    result = await replay(buggy, dearer, max_repairs=0)
    assert (result.replayed, result.cost_usd) == (True, 0)
    assert [assertion.kind for assertion in result.cases[0].assertions if not assertion.passed] == [
        "max_cost"
    ]

    commit_files(buggy, {"check.py": "raise SystemExit(1)"})
    result = await replay(buggy, suite, max_repairs=0)
    assert misses(result.cases[0]) == [("the checks pass", "the checks fail")]


async def test_a_replay_has_a_second_ask_only_if_the_recording_had(buggy):
    suite = suite_of(case("fix", files_changed=["calc.py"]))
    await run_on(Puppet("I will fix it.", FIX, FINISH), buggy, suite, record=True)
    assert (await replay(buggy, suite)).status == "passed"

    text = (buggy / FILE).read_text()
    (buggy / FILE).write_text(re.sub(r',\s*"optional_rounds": ?\d+', "", text))
    assert misses((await replay(buggy, suite)).cases[0]) == [("changes calc.py", "changed no file")]


async def test_a_stale_missing_or_damaged_recording_is_refused(buggy):
    with pytest.raises(UsageError, match="no such recording"):
        await replay(buggy, GREETING, agents=TALKER)
    await run_on(Puppet("Hi"), buggy, GREETING, agents=TALKER, record=True)
    text = (buggy / FILE).read_text()
    (buggy / FILE).write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    assert (await replay(buggy, GREETING, agents=TALKER)).status == "passed"

    for suite, agents, words in [
        (suite_of(case("greets", "Another prompt", contains="hi")), TALKER, "have changed"),
        (GREETING, [TALKER[0] | {"instruction": "Be rude."}], "have changed"),
        (suite_of(case("new", contains="hi")), TALKER, "no case `new`"),
    ]:
        with pytest.raises(UsageError, match=words):
            await replay(buggy, suite, agents=agents)
    for damaged, words in [
        (text.replace("\n", "\n<<<<<<< HEAD\n", 1), "sample.json:2: This is not valid JSON"),
        (text.replace('"format": 1', '"format": 2'), "newer Orchestra"),
        ("[]", "damaged"),
    ]:
        (buggy / FILE).write_text(damaged)
        with pytest.raises(UsageError, match=words):
            await replay(buggy, GREETING, agents=TALKER)


async def test_recording_some_cases_keeps_the_others_and_no_secret(buggy, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "tulip-harbour-9931")
    suite = suite_of(case("first", contains="old"), case("second", contains="new"))
    await run_on(Puppet("Old tulip-harbour-9931 rose-harbour"), buggy, suite, agents=TALKER, record=True)
    await run_on(Puppet("New"), buggy, suite, agents=TALKER, record=True, cases=["SEC"])
    assert (await replay(buggy, suite, agents=TALKER)).tally.passed == 2
    text = (buggy / FILE).read_text()
    assert "rose-harbour" in text and "tulip-harbour" not in text
