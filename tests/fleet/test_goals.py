"""What a schedule stores of a request, and what a worker takes from it."""

import json
from dataclasses import replace

import pytest

from orchestra.config.run_request import RunRequest
from orchestra.repo.repository import Repository
from orchestra.workers.goals import BadGoal, load_goal, store_goal
from tests.support.repos import git


def load_written(repo, home, goal):
    (repo / "goal.json").write_text(json.dumps(goal))
    git(repo, "add", "goal.json")
    git(repo, "commit", "--quiet", "-m", "A goal")
    return load_goal(Repository.open(repo, home), "origin", git(repo, "rev-parse", "HEAD"), None)


def test_a_goal_keeps_only_what_means_the_same_on_any_machine(buggy, home):
    shared = RunRequest(goal="Tidy", settings={"max_budget": 2}, models=("a/b",), must_pass=("t",), pr=True)
    repository = Repository.open(buggy, home)
    commit = store_goal(replace(shared, repo=buggy, trust=True, env={"REGION": "north"}), repository)
    assert "north" not in git(buggy, "show", f"{commit}:goal.json")
    loaded = load_goal(repository, "origin", commit, None)
    assert replace(loaded, models=tuple(loaded.models), must_pass=tuple(loaded.must_pass)) == shared


def test_a_stored_goal_cannot_set_local_options(buggy, home):
    goal = {"goal": "Tidy", "pr": True, "config": "team.yaml", "allow_local": True, "env": {"A": "b"}}
    assert load_written(buggy, home, goal) == RunRequest(goal="Tidy", pr=True)


@pytest.mark.parametrize("goal", [["Tidy"], {"attempts": "many"}, {"settings": 3}])
def test_a_malformed_goal_is_refused(buggy, home, goal):
    with pytest.raises(BadGoal, match="cannot be read"):
        load_written(buggy, home, goal)
