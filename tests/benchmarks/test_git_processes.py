import pytest

from benchmarks.git_processes import git_calls

CEILING = 29


@pytest.mark.slow
def test_the_smallest_run_starts_few_git_processes(tmp_path):
    calls = git_calls(tmp_path)
    assert len(calls) <= CEILING, "\n".join(calls)
    # One call of the host's and one of the guest's show that both are counted.
    assert any("index-pack --stdin --strict" in call for call in calls)
    assert any("read-tree --reset -u" in call for call in calls)
