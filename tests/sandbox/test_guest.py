import ast
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra_sandbox import guest
from orchestra_sandbox.guest import watcher
from orchestra_sandbox.guest.output import Output


@pytest.mark.parametrize("path", sorted(Path(guest.__file__).parent.glob("*.py")), ids=lambda path: path.name)
def test_the_guest_is_python_38_and_imports_only_itself_and_the_standard_library(path):
    nodes = list(ast.walk(ast.parse(path.read_text(), feature_version=(3, 8))))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    foreign = [name for name in names if not name.startswith(guest.__name__)]
    assert {name.partition(".")[0] for name in foreign} <= sys.stdlib_module_names


@given(st.lists(st.binary(max_size=30), max_size=8), st.integers(0, 40))
def test_output_keeps_the_ends_however_it_arrives(chunks, keep):
    whole = b"".join(chunks)
    with tempfile.TemporaryDirectory() as folder:
        output = Output(keep, folder)
        for chunk in chunks:
            output.add(chunk)
        saved = output.path and Path(output.path).read_bytes()
    assert (output.head, output.tail) == (whole[:keep], whole[max(keep, len(whole) - keep) :])
    assert saved == (whole if len(whole) > keep else None)


@pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")
def test_only_the_folders_above_a_change_are_stirred_until_there_are_too_many(tmp_path, monkeypatch):
    folders = ["", "a/", "a/b/", "c/"]
    watching = watcher.FileWatcher(f"{tmp_path}/")
    for folder in folders:
        (tmp_path / folder).mkdir(exist_ok=True)

    def quiet_after(change):
        for folder in folders:
            watching.watch(folder)
        change()
        watching.catch_up()
        return list(filter(watching.is_quiet, folders))

    assert quiet_after(lambda: None) == folders
    assert quiet_after((tmp_path / "a/b/file").touch) == ["c/"]
    assert quiet_after((tmp_path / "a/.gitignore").touch) == []
    assert quiet_after((tmp_path / "a/new").mkdir) == []
    monkeypatch.setattr(watcher, "MAX_FOLDERS", 3)
    assert quiet_after(lambda: None) == []
