import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.agents.touched_paths import touched_paths
from orchestra.core.messages import ToolCall
from orchestra.core.scripted_calls import scripted_calls
from orchestra.report.lines import describe_call

PATCH = "*** Begin Patch\n*** Update File: src/db.py\n@@\n-a\n+b\n*** End Patch"


@pytest.mark.parametrize(
    ("script", "shown"),
    [
        (
            'text(await tools.exec_command({"cmd": "grep \\"x\\" a.py", "tty": true}))',
            'exec_command grep "x" a.py',
        ),
        ("await tools.exec_command({workdir: '.', cmd: 'ls src'})", "exec_command ls src"),
        (f"await tools.apply_patch({json.dumps(PATCH)})", "apply_patch src/db.py"),
        (f"const patch = `{PATCH}`;\nawait tools.apply_patch(patch)", "apply_patch src/db.py"),
        (
            "await tools.view_image({path: `a.png`}); tools.exec_command({cmd})",
            "view_image a.png; exec_command",
        ),
        ("text(6 * 7)", 'exec {"input":"text(6 * 7)"}'),
    ],
)
def test_a_script_is_shown_as_its_calls(script, shown):
    assert describe_call("exec", {"input": script}) == shown


def test_a_script_touches_the_paths_of_its_calls():
    script = f"tools.apply_patch({json.dumps(PATCH)}); tools.exec_command({{cmd: 'cat docs/a.md'}})"
    assert touched_paths(ToolCall("1", "exec", {"input": script})) == ["src/db.py", "docs/a.md"]


@given(st.text("ab \"'`\\\n{}():é", max_size=40))
def test_any_command_is_read_back(command):
    script = f"await tools.exec_command({json.dumps({'cmd': command}, ensure_ascii=False)})"
    assert scripted_calls("exec", {"input": script}) == [("exec_command", {"cmd": command})]
