"""The Python guide's examples, run as they stand."""

import ast
import asyncio
import inspect
import json
from types import SimpleNamespace

import pytest

import orchestra
from tests.support.docs import DOCS, blocks
from tests.support.providers import call, finish
from tests.support.runs import MODEL, serving

EXAMPLES = blocks(DOCS / "guides/python.md", "python")


def answer(asked):
    if "Drop Python" in asked.text and asked.step == 0:
        return call("update_plan", steps=["Drop it"])
    return finish("Done.")


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_runs_to_its_end(example, buggy, home, monkeypatch):
    shop = buggy.rename(buggy.with_name("shop"))
    monkeypatch.chdir(shop)
    monkeypatch.setenv("HOME", str(shop.parent))
    home.config_file.write_text(json.dumps({"sandbox": "host", "model": MODEL, "setup": []}))
    code = compile(example, "example", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    with serving(answer):
        if inspect.iscoroutine(running := eval(code, {"orchestra": orchestra, "tracker": SimpleNamespace()})):
            asyncio.run(running)
    assert [run.status for run in orchestra.block(orchestra.list_runs())] == ["succeeded"]
