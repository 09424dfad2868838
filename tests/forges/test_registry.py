import os
import subprocess
import sys

import pytest

from orchestra.core.errors import UsageError
from orchestra.forges.choose import forge_for
from orchestra.forges.forge import Proposal
from orchestra.forges.github import GitHub
from orchestra.forges.kind import ForgeKind, PublicHost
from orchestra.forges.pulls import ensure_pull_request
from orchestra.forges.registry import KINDS, kind_names


class Acme(GitHub):
    body_limit = 10_000


ACME = ForgeKind(
    name="acme",
    client=Acme,
    api_path="/api/acme",
    token_variables=("ACME_TOKEN",),
    public_hosts=(PublicHost("git.acme.example", "https://git.acme.example/api/acme"),),
)


def test_one_record_in_the_table_makes_a_whole_forge(github, monkeypatch):
    remote, environ = "git@git.acme.example:o/r.git", {"ACME_TOKEN": github.forge.token, "PATH": os.devnull}
    assert forge_for(remote, environ) is None
    monkeypatch.setitem(KINDS, ACME.name, ACME)
    assert "acme" in kind_names()
    assert forge_for(remote, environ).server.api_url == "https://git.acme.example/api/acme"
    with pytest.raises(UsageError, match="set ACME_TOKEN"):
        forge_for(remote, {})

    forge = forge_for(github.host.clone_url, environ, kind="acme", api_url=github.forge.server.api_url)
    github.push("topic")
    pull = ensure_pull_request(forge, Proposal("topic", "main", "Title", "line\n" * 3000)).pull_request
    assert pull.head == "topic" and 9_000 < len(pull.body) <= Acme.body_limit


def test_reading_the_table_imports_no_http_client():
    script = "import sys, orchestra.forges.choose; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "orchestra.forges.gitlab" in imported and "httpx2" not in imported
