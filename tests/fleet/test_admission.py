"""A worker's own budget is a ceiling on the runs that it is sent."""

import pytest

from orchestra.config.run_request import RunRequest
from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.records import transfer
from orchestra.repo.repository import Repository
from orchestra.runs.prepare import create, prepare_for_workers
from orchestra.workers.admission import admit
from tests.support.providers.server import KEY
from tests.support.repos import git
from tests.support.runs import MODEL


async def test_a_workers_budget_is_a_ceiling_only_if_its_operator_set_one(buggy, home, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    settings = {"model": MODEL, "max_budget": 50, "agents": [{"id": "lead", "tools": []}]}
    remote, worker = tmp_path / "remote.git", OrchestraHome(tmp_path / "worker")
    git(tmp_path, "clone", "--quiet", "--bare", buggy, remote)
    with create(
        prepare_for_workers(RunRequest(goal="Hi", repo=buggy, settings=settings), home), home
    ) as sent:
        transfer.push(sent.run_id, home, remote.as_uri(), None)
    worker.create()
    transfer.fetch(sent.run_id, Repository.open(remote.as_uri(), worker), worker, remote.as_uri(), None)

    worker.config_file.write_text("max_budget: 49")
    with pytest.raises(UsageError, match=r"`max_budget: 50` is above your own limit \(49\)"):
        await admit(sent.run_id, worker)
    # The default budget of $10 is no ceiling: without the operator's own, the sender's applies.
    for own in ("max_budget: 50", ""):
        worker.config_file.write_text(own)
        assert "max_budget" not in await admit(sent.run_id, worker)
