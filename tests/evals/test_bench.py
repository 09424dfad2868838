"""`orchestra bench`, on a history that has each kind of commit."""

import json

import pytest

from orchestra.core.errors import UsageError
from orchestra.evals.bench.instances import read_instances
from orchestra.evals.bench.scores import wilson
from tests.support.providers import call, quota
from tests.support.repos import commit_files, git, make_repo
from tests.support.runs import FINISH, FIX, MODEL, orchestra, serving

pytestmark = pytest.mark.slow

HOW = ("--sandbox", "host", "--setup", "true", "--check", "python3 -m unittest", "--json")
CODE = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return 2 * a\n"
INSTANCE = {"instance_id": "a-1", "repo": "acme/calc", "base_commit": "abc1234", "problem_statement": "Fix"}


def suite(**claims):
    cases = "".join(
        f"\n    def test_{name}(self):\n        assert {claim}\n" for name, claim in claims.items()
    )
    return f"import unittest\n\nfrom calc import *\n\n\nclass Calc(unittest.TestCase):{cases}"


@pytest.fixture
def history(tmp_path):
    """Only its second commit is a task."""
    double, both = {"double": "double(2) == 4"}, {"double": "double(2) == 4", "add": "add(2, 3) == 5"}
    repo = make_repo(tmp_path / "calc", {"calc.py": CODE, "test_calc.py": suite(**double)})
    mended = CODE.replace("a - b", "a + b")
    commit_files(repo, {"calc.py": mended, "test_calc.py": suite(**both)}, "Make add add")
    tidied = {
        "calc.py": mended.replace("2 * a", "a + a"),
        "test_calc.py": suite(**both, zero="double(0) == 0"),
    }
    commit_files(repo, tidied, "Tidy double")
    commit_files(repo, {"README.md": "Sums.\n"}, "Add a README")
    return repo


def bench(repo, *arguments, code=0):
    done = orchestra(repo, "bench", *HOW, *arguments)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


def outcomes(result):
    return [attempt["outcome"] for attempt in result["attempts"]]


def test_it_finds_the_fix_and_scores_the_true_patch_but_not_an_empty_one(history):
    result = bench(history, "--controls")
    (task,) = result["tasks"]
    assert (task["goal"].strip(), task["base"]) == ("Make add add", git(history, "rev-parse", "HEAD~3"))
    assert [name.rpartition(".")[2] for name in task["fail_to_pass"]] == ["test_add"]
    assert outcomes(result) == ["solved", "unsolved"]


def test_the_team_sees_no_later_history_and_an_unfinished_attempt_is_carried_on(history):
    look = call("shell", command="git cat-file --batch-all-objects --batch | grep -ac 'test_add\\|a + b'")
    arguments = ("--model", MODEL, "--no-baseline")
    with serving([look, quota()]) as model:
        assert outcomes(bench(history, *arguments, code=1)) == ["unfinished"]
    assert model.requests[1].last.text.startswith("0\n")
    with serving([FIX, FINISH, FINISH]) as model:
        assert outcomes(bench(history, *arguments)) == ["solved"]
        assert model.requests[0].step == 1
        assert outcomes(bench(history, *arguments)) == ["solved"]
    assert git(history, "for-each-ref", "refs/heads/orchestra") == ""


def test_bent_tests_solve_nothing_and_lose_to_the_baseline(history):
    bend = call("write_file", path="test_calc.py", content=suite(add="True", double="True"))

    def script(asked):
        return FINISH if asked.step else bend if "delegate" in asked.raw.decode() else FIX

    with serving(script):
        team, alone = bench(history, "--model", MODEL)["scores"]
    assert (team["solved"], alone["solved"], team["wins"], team["losses"]) == (0, 1, 0, 1)


def test_an_incomplete_run_is_not_a_claimed_success(history):
    note = call("write_file", path="notes.md", content="Later.")

    def script(asked):
        outcome = "blocked" if "delegate" in asked.raw.decode() else "done"
        return call("finish", summary="Noted.", outcome=outcome) if asked.step else note

    with serving(script):
        scores = bench(history, "--model", MODEL)["scores"]
    assert [(s["solved"], s["claimed"], s["falsely_claimed"]) for s in scores] == [(0, 0, 0), (0, 1, 1)]


def test_instances_go_in_and_predictions_that_apply_come_out(history, tmp_path):
    def patch(path):
        return git(history, "diff", "HEAD~3", "HEAD~2", "--", path) + "\n"

    base = git(history, "rev-parse", "HEAD~3")
    instance = INSTANCE | {
        "base_commit": base,
        "patch": patch("calc.py"),
        "test_patch": patch("test_calc.py"),
    }
    (file := tmp_path / "in.jsonl").write_text(
        json.dumps(instance | {"FAIL_TO_PASS": '["test_add (test_calc.Calc)"]'})
    )
    with serving([FIX, FINISH, FINISH]):
        given = ("--instances", file, "--predictions", tmp_path / "out", "--model", MODEL, "--no-baseline")
        assert outcomes(bench(history, *given)) == ["solved"]
    (written,) = (tmp_path / "out").iterdir()
    prediction = json.loads(written.read_text())
    assert list(prediction) == ["instance_id", "model_name_or_path", "model_patch"]
    (tmp_path / "model.patch").write_text(prediction["model_patch"])
    git(history, "switch", "--quiet", "--detach", base)
    git(history, "apply", tmp_path / "model.patch")
    assert "a + b" in (history / "calc.py").read_text()


def test_instances_read_the_same_however_they_were_saved(tmp_path):
    (clean := tmp_path / "clean.jsonl").write_text(json.dumps(INSTANCE))
    (saved := tmp_path / "saved.jsonl").write_text(f"\ufeff\r\n{json.dumps(INSTANCE)}\r\n\r\n", "utf-8")
    assert read_instances(saved) == read_instances(clean)


@pytest.mark.parametrize(
    ("line", "cause"),
    [(INSTANCE, "twice"), ([INSTANCE], "not a JSON object"), (INSTANCE | {"repo": "../x"}, "OWNER/NAME")],
)
def test_a_bad_instance_is_put_down_to_its_line(tmp_path, line, cause):
    (file := tmp_path / "in.jsonl").write_text(f"{json.dumps(INSTANCE)}\n{json.dumps(line)}\n")
    with pytest.raises(UsageError, match=f"in.jsonl:2.*{cause}"):
        read_instances(file)


@pytest.mark.parametrize(("solved", "low", "high"), [(0, 0, 0.2775), (5, 0.2366, 0.7634), (10, 0.7225, 1)])
def test_the_interval_over_ten_tasks(solved, low, high):
    estimate = wilson(solved, 10)
    assert (estimate.low, estimate.high) == pytest.approx((low, high), abs=1e-4)
