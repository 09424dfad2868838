import asyncio
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from orchestra.core.errors import UsageError
from orchestra.tools import documents
from orchestra.tools.embeddings import Embedder
from orchestra.tools.passages import PASSAGE_LENGTH, passages
from orchestra.tools.vector_store import PostgresStore, VectorRow
from tests.support.embeddings import real_model  # noqa: F401
from tests.support.needs import missing, program
from tests.support.providers import call
from tests.support.repos import commit_files, write_files
from tests.support.runs import events_of, run, serving
from tests.support.tiers import require_services
from tests.support.tools import given, results

pytestmark = pytest.mark.usefixtures("real_model")

PASSWORD = "open-sesame-9"
TOOLS = given("search_documents", "list_categories", "write_file")
MANUAL = {
    "README.MD": "# Shop\n\nA web shop that sells bicycles.\n",
    "docs/billing/policy.md": (
        "\ufeff# Invoices\r\n\r\nStatements are sent on the first of the month.\r\n\r\n"
        "# Refunds\r\n\r\nCustomers are reimbursed within ten days of returning a purchase.\r\n"
    ),
    "docs/ops/deploy.rst": "Deploying\n=========\n\nBuild the container and roll it out to the cluster.\n",
    "docs/ops/empty.md": "",
    "requirements.txt": "refunds==1\n",
}
MONEY_BACK = call("search_documents", query="How do I get my money back?", top_k=1)


@pytest.fixture(scope="module")
def postgres():
    """The address of a real server, up to the name of a database."""
    require_services()
    prefix = os.environ.get("ORCHESTRA_TEST_POSTGRES")
    programs = Path(prefix, "bin") if prefix else Path(program("initdb")).resolve().parent
    if not list(programs.parent.glob("share/**/vector.control")):
        missing("needs PostgreSQL with pgvector")
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        os.chmod(folder, 0o777)
        Path(folder, "password").write_text(PASSWORD)

        def as_owner(name, *arguments):
            # PostgreSQL refuses to run as root.
            user = "nobody" if os.getuid() == 0 else None
            subprocess.run([programs / name, "-D", "data", *arguments], user=user, cwd=folder, check=True)

        as_owner(
            "initdb", "--no-sync", "-U", "shop", "-E", "UTF8", "--auth=scram-sha-256", "--pwfile=password"
        )
        probe.close()
        as_owner("pg_ctl", "start", "-w", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k ''")
        yield f"postgresql://shop:${{SHOP_LOGIN}}@127.0.0.1:{port}"
        as_owner("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def embedded(monkeypatch):
    """Every text that reaches the real model."""
    texts, embed = [], Embedder.embed

    async def watched(self, batch):
        texts.extend(batch)
        return await embed(self, batch)

    monkeypatch.setattr(Embedder, "embed", watched)
    return texts


@pytest.mark.parametrize("store", ["local", "postgres"])
async def test_search_by_meaning_embeds_only_what_changed(buggy, home, store, embedded, request, monkeypatch):
    monkeypatch.setenv("SHOP_LOGIN", PASSWORD)
    address = f"{request.getfixturevalue('postgres')}/postgres" if store == "postgres" else None
    settings = {**TOOLS, "documents": {"store": address}}
    commit_files(buggy, MANUAL)
    run_state, (categories, refund, shipping, elsewhere, unknown) = await results(
        buggy,
        call("list_categories"),
        MONEY_BACK,
        call("search_documents", query="releasing to production servers", top_k=2),
        call("search_documents", query="How do I get my money back?", category="Docs/OPS/"),
        call("search_documents", query="x", category="docs/biling"),
        **settings,
    )
    assert categories == ". (1 document)\ndocs/billing (1 document)\ndocs/ops (2 documents)"
    assert refund.startswith("docs/billing/policy.md:5-7 (similarity 0.")
    assert refund.endswith(
        ")\n# Refunds\n\nCustomers are reimbursed within ten days of returning a purchase."
    )
    assert shipping.startswith("docs/ops/deploy.rst:1-4")
    assert (shipping.count("(similarity"), elsewhere.count("(similarity")) == (2, 1)
    assert elsewhere.startswith("docs/ops/deploy.rst")
    assert "Did you mean `docs/billing`?" in unknown
    assert len(embedded) == 4 + 3
    assert (home.root / "documents.db").exists() == (store == "local")
    assert PASSWORD not in repr(events_of(run_state))

    embedded.clear()
    commit_files(buggy, {"docs/ops/deploy.rst": None, "moved.rst": MANUAL["docs/ops/deploy.rst"]})
    rewrite = call("write_file", path="docs/billing/policy.md", content="We never repay anyone.\n")
    _, (_, refund) = await results(buggy, rewrite, MONEY_BACK, **settings)
    assert refund.endswith("We never repay anyone.")
    assert embedded == ["We never repay anyone.", "How do I get my money back?"]


async def test_a_database_that_refuses_is_found_before_the_run(buggy, postgres, monkeypatch):
    monkeypatch.setenv("SHOP_LOGIN", "not-the-password")
    with serving([]), pytest.raises(UsageError, match=r"`documents\.store`.*password authentication failed"):
        await run(buggy, **TOOLS, documents={"store": f"{postgres}/postgres"})


async def test_runs_may_fill_a_new_database_together(postgres):
    store = PostgresStore(f"{postgres.replace('${SHOP_LOGIN}', PASSWORD)}/template1")
    rows = [VectorRow("a", 0, 1, 2, [1, 0]), VectorRow("b", 0, 3, 4, [0, 1])]
    await asyncio.gather(*(asyncio.to_thread(store.add, "flat", rows) for _ in range(4)))
    store.add("roomy", [VectorRow("a", 0, 1, 2, [0, 0, 1])])
    assert store.nearest("flat", ["a", "b"], [0, 1], 5) == [(1, "b", 3, 4), (0, "a", 1, 2)]


def test_a_sql_ascii_database_gives_text_back(postgres):
    import psycopg

    server = postgres.replace("${SHOP_LOGIN}", PASSWORD)
    with psycopg.connect(f"{server}/postgres", autocommit=True) as database:
        database.execute("CREATE DATABASE plain ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    store = PostgresStore(f"{server}/plain")
    store.add("modèle", [VectorRow("a", 0, 1, 2, [1, 0])])
    assert store.known("modèle", ["a", "b"]) == {"a"}
    assert store.nearest("modèle", ["a"], [1, 0], 5) == [(1, "a", 1, 2)]


async def test_chosen_paths_size_limits_and_secrets(buggy, embedded, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", PASSWORD)
    monkeypatch.setattr(documents, "MAX_DOCUMENT_SIZE", 100)
    monkeypatch.setattr(documents, "MAX_TOTAL_SIZE", 100)
    wiki = {"w/a/key.wiki": f"Log in with {PASSWORD}", "w/a/big.wiki": "x" * 101, "w/b/more.wiki": "y" * 99}
    # What is committed is no secret, so the key is in an untracked file.
    commit_files(buggy, MANUAL)
    write_files(buggy, wiki)
    _, (everything, narrower) = await results(
        buggy,
        call("search_documents", query="login"),
        call("search_documents", query="login", category="w/a"),
        **TOOLS,
        documents={"paths": ["*.wiki"]},
        include_dirty=True,
    )
    assert "narrower `category`" in everything
    assert narrower.endswith("Log in with [redacted]\n\n[Too large to search: w/a/big.wiki]")
    assert embedded == ["Log in with [redacted]", "login"]


def test_a_comment_in_a_code_block_is_no_heading():
    first, second = passages("# Title\n## Build\n```sh\n# comment\nmake\n```\n## Test\nRun it.")
    assert (first.first_line, first.last_line, second.text) == (1, 6, "## Test\nRun it.")


@for_all(st.lists(st.sampled_from(["", "# Head", "---", "```", "text", "y" * 700, "z" * 2500])))
def test_passages_are_short_and_cover_every_line(lines):
    found = list(passages("\n".join(lines)))
    covered = {number for passage in found for number in range(passage.first_line, passage.last_line + 1)}
    assert covered >= {number for number, line in enumerate(lines, 1) if line}
    assert all(0 < len(passage.text) <= PASSAGE_LENGTH + 201 for passage in found)
