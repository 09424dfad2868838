"""A branch that has moved since its run must not look verified."""

import pytest

from orchestra import block
from orchestra.cli.summary import next_steps, print_outcome
from orchestra.core.status import Status
from orchestra.records.additions import additions_to
from tests.support.puppet import FINISH, FIX, Puppet
from tests.support.repos import commit_files, git
from tests.support.run_states import run_state_of
from tests.support.runs import CHECK
from tests.support.web import running_site


def test_a_shell_is_offered_only_where_something_failed_in_the_sandbox():
    def offered(run_state):
        return [purpose.split()[2] for command, purpose in next_steps(run_state) if " shell " in command]

    assert offered(run_state_of(Status.CHECKS_FAILED, passed=False)) == ["checks"]
    assert offered(run_state_of(warnings=["The setup command `make` failed."])) == ["setup"]
    assert offered(run_state_of()) == offered(run_state_of(Status.RUNNING, passed=False)) == []


@pytest.mark.slow
def test_the_summary_and_the_page_say_so_first(home, buggy, capsys):
    run, result = block(Puppet(FIX, FINISH).run(buggy, checks=[CHECK]))
    run_state = block(run.run_state())
    with running_site(home, buggy) as site:
        assert "no run has checked" not in site.ask(f"/runs/{run.id}").text
        git(buggy, "checkout", "--quiet", result.branch)
        commit_files(buggy, {"mine.txt": "x"})
        assert "no run has checked" in site.ask(f"/runs/{run.id}").text
    print_outcome(run_state, as_json=False, added=additions_to(run_state, home))
    first, second, *rest = capsys.readouterr().out.splitlines()
    assert first.startswith("Not verified") and second.startswith("Before that: Verified")
    assert all(text in "\n".join(rest) for text in ("orchestra update", "--merge", "it is not verified"))
