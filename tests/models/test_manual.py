import asyncio
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.errors import Waiting
from orchestra.core.messages import Stop, ToolResult, UserMessage
from orchestra.core.tool import ToolSpec
from orchestra.models.adapters import manual
from orchestra.models.choice import ModelChoice
from orchestra.models.providers.manual_format import HELP, ReplyReader, Typo
from tests.support import samples
from tests.support.pools import ask, open_pool


def tool(name, **types):
    properties = {argument: {"type": kind} for argument, kind in types.items()}
    return ToolSpec(name, f"About {name}.", {"properties": properties, "required": [*types][:1]})


TOOLS = [
    tool("shell", command="string", timeout="integer"),
    tool("read_file", path="string", limit="integer"),
    tool("write_file", path="string", content="string"),
]
MANUAL = ModelChoice("lead", model="manual")


def read(text):
    reader = ReplyReader(TOOLS)
    *body, last = [reader.feed(line) for line in text.split("\n")]
    assert last
    assert not any(body)
    return reader.reply()


def calls(reply):
    return [(call.name, call.arguments) for call in reply.calls]


@pytest.fixture
def keyboard(monkeypatch):
    reading, writing = os.pipe()
    monkeypatch.setattr(manual, "_STDIN", reading)
    with open(reading, "rb"), open(writing, "wb", buffering=0) as keys:
        yield keys


def test_the_example_in_the_help_is_a_valid_reply():
    reply = read("\n".join(line[4:] for line in HELP.splitlines() if line.startswith("    ")))
    assert (reply.text, reply.stop) == ("I will look first.", Stop.TOOLS)
    assert calls(reply) == [
        ("shell", {"command": "git log -3"}),
        ("read_file", {"path": "a.py", "limit": 20}),
        ("write_file", {"path": "b.py", "content": 'print("any lines, kept as they are")\n'}),
    ]


def test_values_take_the_type_that_the_schema_gives():
    reply = read("\\@someone\n\\.\n@shell 42\ntimeout: 42\n@shell { ls; }\n.")
    assert reply.text == "@someone\n."
    assert calls(reply) == [("shell", {"command": "42", "timeout": 42}), ("shell", {"command": "{ ls; }"})]


@given(st.lists(st.text().filter(lambda line: "\n" not in line) | st.sampled_from([".", "@shell x", "a: b"])))
def test_any_lines_pass_through_a_block_and_through_json(lines):
    content = "".join(f"{line}\n" for line in lines)
    arguments = {"path": "a", "content": content}
    reply = read(
        f"@write_file a\ncontent: <<THE_END\n{content}THE_END\n@write_file {json.dumps(arguments)}\n."
    )
    assert calls(reply) == [("write_file", arguments)] * 2


@pytest.mark.parametrize(
    ("text", "explanation"),
    [
        ("@shel <<END\n.\nEND", "Line 1: There is no tool `shel`. Did you mean `shell`?"),
        ("@shell\ncomand: ls", "Line 2: `shell` has no argument `comand`. Did you mean `command`?"),
        ('@shell {"command": "ls"', "must be JSON"),
        ("@shell ls\ntimeout: soon", "must be JSON"),
        ("@shell ls\ncommand: pwd", "given twice"),
        ("@shell ls\nand then", "Text goes first"),
        ("@shell", "needs the argument `command`"),
        ("", "empty"),
    ],
)
def test_a_typo_is_explained(text, explanation):
    with pytest.raises(Typo) as caught:
        read(f"{text}\n.")
    assert explanation in str(caught.value)


async def test_it_shows_the_prompt_once_then_what_is_new_and_asks_again_after_a_typo(home, keyboard, capsys):
    keyboard.write("\ufeff@shel ls\r\n.\r\n@shell ls\r\n.\r\nDone.\n.\nAgain.\n.\n".encode())
    request = ask("The goal.", tools=TOOLS, conversation="lead#1")
    async with open_pool(home, max_budget=0, budget_is_set=True) as (pool, _):
        model = pool.for_agent(MANUAL)
        first = await model.complete(request)
        opening = capsys.readouterr()
        result = ToolResult(first.calls[0].id, "shell", "\x1b[2Ja.py")
        await model.complete(replace(request, messages=[*request.messages, first, result]))
        later = capsys.readouterr().err
        await model.complete(replace(request, messages=[*request.messages, UserMessage("A summary.")]))
    assert (calls(first), first.cost_usd, opening.out) == ([("shell", {"command": "ls"})], 0, "")
    for part in ("lead#1 asks", "Be brief.", "About shell.", "The goal.", HELP, "Did you mean `shell`?"):
        assert part in opening.err
    assert later.splitlines()[1:-1] == ["======== lead#1 asks ========", "-------- result of shell", "a.py"]
    assert "rewritten after message 1\n-------- user\nA summary." in capsys.readouterr().err


async def test_parallel_agents_take_turns_and_the_end_of_input_parks_the_run(home, keyboard):
    keyboard.write(b"one\n.\ntwo\n.\n@shell rm -r build")
    keyboard.close()
    async with open_pool(home) as (pool, _):
        asking = [pool.for_agent(MANUAL).complete(ask(tools=TOOLS, conversation=who)) for who in "abc"]
        one, two, parked = await asyncio.gather(*asking, return_exceptions=True)
    assert (one.text, two.text, type(parked)) == ("one", "two", Waiting)
    assert "no closing full stop" in str(parked)


async def test_a_cancel_does_not_wait_for_a_line(home, keyboard, capsys):
    keyboard.write(b"half a li")
    async with open_pool(home) as (pool, _):
        call = asyncio.create_task(pool.for_agent(MANUAL).complete(ask()))
        while "reply as" not in capsys.readouterr().err:
            await asyncio.sleep(0.01)
        call.cancel()
        await asyncio.wait([call])
    assert call.cancelled()


async def test_a_picture_is_written_to_a_file_that_outlasts_the_call(home, keyboard, capsys):
    files = samples.Files()
    message = UserMessage("Look.", (files.add("a.bmp", samples.picture(kind="BMP")),))
    keyboard.write(b"Red.\n.\n")
    async with open_pool(home) as (pool, _):
        await pool.for_agent(MANUAL).complete(replace(ask(), messages=[message], read=files.read))
    path = re.search(r"a\.bmp \(picture, 64x48\): look at (.+\.png)", capsys.readouterr().err)[1]
    assert Path(path).read_bytes() == samples.picture()


def test_arguments_in_json_are_left_for_the_tool_to_check():
    reader = ReplyReader([ToolSpec("read_file", "", {"properties": {"path": {}}, "required": ["path"]})])
    reader.feed('@read_file {"file_path": "a.py"}')
    assert calls(reader.reply()) == [("read_file", {"file_path": "a.py"})]
