"""A reply is acted on when it has one clear reading, and only then."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.messages import Stop
from orchestra.core.tool import ToolSpec
from orchestra.models.adapters.arguments import read_arguments
from orchestra.models.adapters.reply_reader import Draft, DraftCall, read_reply
from orchestra.models.adapters.wire import encode

PROPERTIES = {
    "command": {"type": "string"},
    "timeout": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
    "paths": {"type": "array"},
}
TOOLS = {"shell": ToolSpec("shell", "", {"type": "object", "properties": PROPERTIES})}
LS = '{"name": "shell", "arguments": {"command": "ls"}}'
QWEN = "<function=shell>\n<parameter=command>\nls\n</parameter>\n</function>"


def read(text="", *calls, tools=TOOLS):
    return read_reply(Draft("stop", text, [DraftCall("", *fields) for fields in calls]), Stop.DONE, tools, ())


def made(reply):
    return [(call.name, call.arguments) for call in reply.calls]


@pytest.mark.parametrize(
    "arguments",
    [
        json.dumps('{"command": "ls"}'),
        '{\\"command\\": \\"ls\\"}',
        "{'command': 'ls'}",
        '{command: "ls",}',
        '```json\n{"command": "ls"}\n```',
        '{}{"command": "ls"}',
        '{"command": "ls"}{"command": "ls"}',
        '{"command": "ls"}}\n</tool_call>',
        '[{"command": "ls"}]',
        {"arguments": '{"command": "ls"}'},
        LS,
    ],
)
def test_mangled_arguments_with_one_reading_are_read(arguments):
    assert made(read("", ("shell", arguments))) == [("shell", {"command": "ls"})]


@pytest.mark.parametrize(
    "arguments",
    [
        '{"command": "rm -rf build/',
        '{"command": "rm -rf build"',
        '{"command": "ls"}{"command": "pwd"}',
        '{"command": "ls", "command": "pwd"}',
        '{"command": "echo "hi""}',
        '{"command": "echo "" hi"}',
        '{"command": "ls"}, "timeout": 5}',
        r'{"command": "grep \d"}',
        "{'command': 'echo 'hi''}",
        '{"command": ls}',
        '{"paths": [,]}',
    ],
)
def test_arguments_that_would_need_a_guess_are_not(arguments):
    reply = read("", ("shell", {"command": "true"}), ("shell", arguments))
    assert (reply.stop, reply.calls) == (Stop.BAD_CALL, ())


def test_text_is_decoded_only_where_the_schema_allows_no_text():
    sent = {"command": "[1]", "timeout": "5", "paths": '["a"]', "other": "5"}
    assert made(read("", ("shell", sent))) == [("shell", sent | {"timeout": 5, "paths": ["a"]})]
    unfit = {"timeout": "true", "paths": "[NaN]"}
    assert made(read("", ("shell", unfit))) == [("shell", unfit)]


def test_a_decorated_name_is_the_tool_s_and_a_merely_similar_one_is_not():
    names = ["functions.shell", "Shell ", "shell<|channel|>commentary", "functions.shell:0", "shel"]
    assert [read("", (name, {})).calls[0].name for name in names] == ["shell"] * 4 + ["shel"]


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>\n{LS}\n</tool_call>",
        f"<tool_call>{LS}",
        f"<tool_call>\n{QWEN}\n</tool_call>",
        f"{QWEN}\n</tool_call>",
        '<function=shell>{"command": "ls"}</function>',
        "<tool_call>shell\n<arg_key>command</arg_key>\n<arg_value>ls</arg_value>\n</tool_call>",
        '<minimax:tool_call><invoke name="shell"><parameter name="command">ls</parameter></invoke>',
        f"[TOOL_CALLS][{LS}]",
        '[TOOL_CALLS]shell[ARGS]{"command": "ls"}',
        '<|python_tag|>{"name": "shell", "parameters": {"command": "ls"}}<|eom_id|>',
    ],
)
def test_calls_in_a_template_s_markup_are_run_if_they_end_the_reply(text):
    reply = read(f"<think>Hm.</think>Let me look.{text}")
    assert (reply.text, made(reply)) == ("Let me look.", [("shell", {"command": "ls"})])
    assert len(read(f"{text}\n{text}").calls) == 2
    followed = read(f"{text}\nIt lists a.py, so I am done.")
    assert (followed.stop, followed.calls) == (Stop.BAD_CALL, ())
    assert read(text, tools={}).stop is Stop.DONE


@pytest.mark.parametrize("text", [LS, f"```json\n{LS}\n```", f'{{"tool_calls": [{{"function": {LS}}}]}}'])
def test_a_reply_that_is_nothing_but_a_call_is_one(text):
    assert made(read(text)) == [("shell", {"command": "ls"})]


@pytest.mark.parametrize(
    "text",
    [
        f"I will run:\n```json\n{LS}\n```",
        f"The README says:\n```\n<tool_call>{LS}</tool_call>\n```\nI did not.",
        f"Next: {LS}",
        LS[:-3],
        f"<tool_call>{LS[:-3]}",
        "<function=shell><parameter=command>rm -rf build",
        "<function=shell><parameter=command>ls<parameter=timeout>5</parameter></function>",
        'shell(command="ls")',
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.shell:0",
    ],
)
def test_a_call_that_is_quoted_broken_or_among_words_is_asked_for_again(text):
    reply = read(text)
    assert (reply.stop, reply.calls) == (Stop.BAD_CALL, ())


@pytest.mark.parametrize(
    "text",
    [
        "The parser now handles <tool_call> and [TOOL_CALLS], and strips <think> and </think>.",
        f"It accepts `<tool_call>{LS}</tool_call>` and `</think>`.",
        'The fixture is:\n```\n<think>a</think>\n<tool_call>{"name": "weather", "arguments": {}}\n```',
        '{"name": "Ada", "arguments": ["a"]}',
        json.dumps({"verdict": "pass", "seen": f"x</think>{QWEN}"}),
    ],
)
def test_an_answer_that_speaks_of_markup_stays_as_it_is(text):
    reply = read(text)
    assert (reply.stop, reply.text) == (Stop.DONE, text)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>\nHm, ```\n</think>\n\nFixed.", "Fixed."),
        ("[THINK]Hm.[/THINK]<thinking>Yes.</thinking>Fixed.", "Fixed."),
        ("The template opened it.\n</think>\n\nFixed.", "Fixed."),
        ("Looked.\n<think>Hm.</think>\nFixed.", "Looked.\nFixed."),
        ("<think>It never ends", ""),
        (f"<think>Perhaps <tool_call>{LS}</tool_call></think>No.", "No."),
    ],
)
def test_reasoning_is_no_part_of_the_answer(text, answer):
    reply = read(text)
    assert (reply.text, reply.calls) == (answer, ())


PIECES = [*"{}[]\"'\\,: \n`é", "```", "True", "a:", "<think>", "</think>", "<tool_call>", "</tool_call>"]
PIECES += ["<function=shell>", "</function>", "<parameter=command>", "[TOOL_CALLS]"]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
values = st.recursive(
    texts | st.integers() | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
objects = st.dictionaries(texts, values, min_size=1, max_size=3)
SPELLINGS = [
    json.dumps,
    repr,
    lambda value: json.dumps(json.dumps(value)),
    lambda value: f"```json\n{json.dumps(value, indent=1)}\n```",
    lambda value: json.dumps(value)[:-1] + ",}",
]


@given(objects)
def test_every_spelling_gives_the_same_arguments_and_no_cut_one_gives_any(arguments):
    for spell in SPELLINGS:
        assert read_arguments(spell(arguments)) == arguments
    for whole in (json.dumps(arguments), repr(arguments), json.dumps(json.dumps(arguments))):
        assert [whole[:end] for end in range(1, len(whole)) if read_arguments(whole[:end]) is not None] == []


@given(texts)
def test_markup_inside_a_written_call_s_arguments_is_kept(command):
    call = json.dumps({"name": "shell", "arguments": {"command": command}})
    for text in (call, f"<tool_call>{call}</tool_call>", f"<think>Hm.</think>So:\n[TOOL_CALLS][{call}]"):
        assert made(read(text)) == [("shell", {"command": command})]


@given(st.lists(st.sampled_from([*PIECES, LS, QWEN, "\ud800"]), max_size=12).map("".join))
def test_any_text_gives_a_reply_that_can_be_stored(text):
    for reply in (read(text), read("", ("shell", text)), read("", (text, {"paths": text}))):
        assert bool(reply.calls) == (reply.stop is Stop.TOOLS)
        kept = [reply.text, reply.stop_detail, [list(pair) for pair in made(reply)]]
        assert json.loads(encode(kept)) == kept
