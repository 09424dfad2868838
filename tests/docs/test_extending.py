"""The examples of docs/extending.md work when they are added as the page says."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import orchestra
from tests.support.docs import DOCS, ROOT, blocks
from tests.support.needs import program
from tests.support.providers import say
from tests.support.repos import git, write_files
from tests.support.runs import CHECK, run, serving

PAGE = DOCS / "extending.md"
EXAMPLES = blocks(PAGE, "python")
FILES = {found[1]: example for example in EXAMPLES if (found := re.match(r"# (\S+\.py)\n", example))}
ENTRIES = re.findall(r"^\| [\w ]+ \| `(\S+\.py)` \| `(.+)` \|$", PAGE.read_text("utf-8"), re.M)

ACME_AGENT = """\
import json, os, sys, urllib.request
body = {"model": sys.argv[2], "messages": [{"role": "user", "content": sys.stdin.read()}]}
headers = {"authorization": f"Bearer {os.environ['ACME_KEY']}", "content-type": "application/json"}
request = urllib.request.Request(os.environ["ACME_URL"] + "/chat/completions", json.dumps(body).encode(), headers)
os.system(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"].splitlines()[0])
"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The page's plug-ins, laid out as pip would install them."""
    groups = tomllib.loads(blocks(PAGE, "toml")[0])["project"]["entry-points"]
    files = {
        "acme.py": "\n".join(example for example in EXAMPLES if example not in FILES.values()),
        "acme-1.dist-info/METADATA": "Name: acme\nVersion: 1\n",
        "acme-1.dist-info/entry_points.txt": "".join(
            f"[{group}]\n{name} = {value}\n" for group in groups for name, value in groups[group].items()
        ),
    }
    write_files(tmp_path / "site", files)
    monkeypatch.syspath_prepend(tmp_path / "site")
    yield
    sys.modules.pop("acme", None)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("settings", "answer"),
    [
        ({"topology": "lottery", "agents": [{"id": name, "kind": "counter"} for name in "ab"]}, "2 words"),
        (
            {
                "topology": "router",
                "strategy": "by_length",
                "agents": [{"id": "a"}, {"id": "b", "kind": "counter"}],
            },
            "big heard you",
        ),
    ],
)
async def test_the_plug_ins_run(installed, in_memory, buggy, settings, answer):
    run_state = await run(buggy, "Say hello", read_only=True, model="acme/big", **settings)
    assert (run_state.status, run_state.summary) == ("succeeded", answer)


@pytest.mark.slow
@pytest.mark.anyio
async def test_the_engine_fixes_a_bug_through_the_gateway(installed, buggy, tmp_path, monkeypatch):
    write_files(tmp_path, {"bin/acme-agent": f"#!{sys.executable}\n{ACME_AGENT}"})
    (tmp_path / "bin/acme-agent").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    with serving([say("echo 'add = int.__add__' >calc.py\n\nOutcome: done")]) as fake:
        run_state = await run(buggy, engine="acme", model="openai/gpt-4.1", checks=[CHECK], auto_review=False)
    assert (run_state.status, len(fake.requests)) == ("succeeded", 1), run_state.reason
    assert "Fix add" in fake.requests[0].task
    assert git(buggy, "show", f"{run_state.branch}:calc.py") == "add = int.__add__"


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """A copy of the source with each of the page's files, and its entry in its table."""
    source = tmp_path_factory.mktemp("source") / "runner/orchestra"
    shutil.copytree(Path(orchestra.__file__).parent, source)
    write_files(source, FILES)
    for (table, entry), file in zip(ENTRIES, FILES, strict=True):
        *package, module = Path(file).with_suffix("").parts
        marker = entry.partition("(")[0] if "(" in entry else entry.partition(".")[2]
        text, count = re.subn(
            rf"^( +)(?=(?:\w+\.)?{marker}[(,])",
            rf"\1{entry},\n\1",
            (source / table).read_text(),
            count=1,
            flags=re.M,
        )
        assert count == 1, table
        (source / table).write_text(f"from orchestra.{'.'.join(package)} import {module}\n{text}")
    return source.parent


def printed(extended, tmp_path, script):
    """What the body of an async function prints when it runs on the extended source."""
    body = "\n ".join(line.strip() for line in script.splitlines())
    code = f"import asyncio, os, pathlib\nfolder = pathlib.Path.cwd()\nasync def main():\n {body}\nasyncio.run(main())"
    path = os.pathsep.join([str(extended), str(ROOT), *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.slow
def test_an_agent_calls_the_tool(extended, tmp_path, buggy):
    script = """
        from tests.support.providers import call
        from tests.support.tools import given, results
        print((await results(folder / "project", call("line_count", path="calc.py"), **given("line_count")))[1])
    """
    assert printed(extended, tmp_path, script) == "['2 lines']"


@pytest.mark.slow
def test_the_language_is_detected_and_its_runner_is_read(extended, tmp_path):
    program("prove")
    script = """
        from orchestra.environment.detect import detect
        from tests.support.proof import Project, Tree
        files = {"cpanfile": "", **{f"t/{n}.t": f"use Test::More tests => 1; ok({n});" for n in (0, 1)}}
        print((await Project(folder, files).run(*detect(Tree(files)).checks))[0].tests)
    """
    assert printed(extended, tmp_path, script) == "{'t/0.t': 'failed', 't/1.t': 'passed'}"


@pytest.mark.slow
def test_a_run_uses_the_provider(extended, tmp_path, buggy):
    script = """
        from tests.support.providers import FakeProvider, finish
        from tests.support.runs import run
        fake = FakeProvider([finish("From the lab.")]).__enter__()
        os.environ.update(LAB_URL=fake.env()["OPENAI_BASE_URL"], LAB_KEY=fake.env()["OPENAI_API_KEY"])
        print((await run(folder / "project", model="lab/small", read_only=True)).summary)
        fake.__exit__(None, None, None)
    """
    assert printed(extended, tmp_path, script) == "From the lab."


@pytest.mark.slow
def test_the_forge_is_chosen_for_its_remote(extended, tmp_path):
    script = """
        from orchestra.forges.choose import forge_for
        variables = {"FORGELET_URL": "https://git.example.com", "FORGELET_TOKEN": "t"}
        forge = forge_for("git@git.example.com:acme/shop.git", variables)
        print(forge.server.kind, forge.server.api_url, forge.repository)
    """
    assert printed(extended, tmp_path, script) == "forgelet https://git.example.com/api/v1 acme/shop"
