"""The built-in workflows, and the published examples of team files."""

import pytest

from orchestra.core.extensions import Extensions
from orchestra.core.messages import Reply, Stop, ToolCall, Usage
from orchestra.models.recorded import RecordedModel
from tests.support.needs import shared_data
from tests.support.providers import call, say
from tests.support.repos import commit_files
from tests.support.runs import CHECK, FINISH, FIX, by_agent, run, serving, speaker
from tests.support.shapes import FIXED, asked_of, changed, speakers, write

pytestmark = pytest.mark.slow


async def test_fix_issue(buggy):
    script = by_agent(reproducer=[write("repro.txt"), "calc.py:2"], fixer=[FIX, "Mended"], verifier=["Sound"])
    with serving(script) as fake:
        run_state = await run(buggy, workflow="fix-issue", checks=[CHECK])
    assert (run_state.verified, run_state.summary) == (True, "Sound")
    assert changed(buggy, run_state) == {"calc.py": FIXED, "repro.txt": "x"}
    assert "Diagnosis:\ncalc.py:2" in asked_of(fake, "fixer")[0].system


async def test_pr_review_pipeline(buggy):
    with serving(lambda asked: say(f"From {speaker(asked)}.")) as fake:
        run_state = await run(buggy, workflow="pr-review-pipeline", read_only=True)
    assert run_state.summary == "From review-editor."
    for reviewer in ("code-reviewer", "security-scanner", "code-analyzer"):
        assert f"From {reviewer}." in fake.requests[-1].system


async def test_research_improves_an_answer_that_scores_below_the_threshold(buggy):
    def evaluator(asked):
        return call(
            "give_score", score=0.7 if "Answer:\nBetter" in asked.system else 0.69, feedback="Cite it."
        )

    def answerer(asked):
        return say("Better" if "Cite it." in asked.system else "First")

    with serving(by_agent(searcher=["A passage"], answerer=answerer, evaluator=evaluator)) as fake:
        run_state = await run(buggy, workflow="research", read_only=True)
    assert (run_state.summary, run_state.state["answer"]) == ("Better", "Better")
    assert speakers(fake) == ["searcher", *["answerer", "evaluator"] * 2]


async def test_the_example_workflow_nests_writers_on_three_providers(buggy, home):
    folder = shared_data("examples")
    files = {"agents/api-reviewer.yaml": "agent.yaml", "workflows/release-prep.yaml": "workflow.yaml"}
    commit_files(buggy, {f".orchestra/{path}": (folder / name).read_bytes() for path, name in files.items()})
    home.config_file.write_text(
        "accounts: [{id: team-claude, provider: anthropic, key_env: ANTHROPIC_API_KEY}]"
    )
    document = ToolCall("1", "write_file", {"path": "API.md", "content": "docs"})
    replies = [Reply(calls=(document,), stop=Stop.TOOLS, usage=Usage()), Reply("Wrote", usage=Usage())]
    local = Extensions(models={"ollama/qwen3-coder": RecordedModel({"parallel#1/doc-writer#1": replies})})
    scripts = {
        "api-reviewer": ["A break"],
        "risk-rater": ["High"],
        "test-generator": [write("t.txt"), "Tested"],
    }
    with serving(by_agent(**scripts)) as fake:
        run_state = await run(buggy, workflow="release-prep", extensions=local)
    assert run_state.state == {"area": "src/", "api_review": "A break", "risks": "High"}
    assert changed(buggy, run_state) == {"API.md": "docs", "t.txt": "x"}
    rater = asked_of(fake, "risk-rater")[0]
    assert (rater.api, "each finding in A break" in rater.system) == ("gemini", True)


async def test_the_example_agents_file(buggy):
    commit_files(buggy, {"AGENTS.md": (shared_data("examples") / "AGENTS.md").read_bytes()})
    lead = [call("delegate", agent=agent, task="Your part") for agent in ("coder", "reviewer")]
    script = by_agent(lead=[*lead, FINISH], coder=[FIX, "Mended"], reviewer=[call("run_checks"), "Sound"])
    with serving(script) as fake:
        run_state = await run(buggy, checks=[CHECK])
    assert (run_state.verified, changed(buggy, run_state)) == (True, {"calc.py": FIXED})
    assert "add is wrong" not in asked_of(fake, "reviewer")[1].last.text
