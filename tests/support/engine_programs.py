"""Small stand-ins for the packages that hold engines, installed on `sys.path`."""

import shutil

from orchestra.core.engines import EngineInfo, Program


def install(folder, monkeypatch, name, entry_points=""):
    metadata = folder / f"{name}-1.2.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
    (metadata / "entry_points.txt").write_text(entry_points)
    monkeypatch.syspath_prepend(folder)


def offer_entry_point(folder, monkeypatch, name):
    """Install a plug-in engine whose module is broken, and return the file that it makes once it is loaded."""
    folder, marker = folder / "site", folder / "loaded"
    install(folder, monkeypatch, name, f"[orchestra.engines]\n{name} = {name}_engine:ENGINE\n")
    (folder / f"{name}_engine.py").write_text(
        f"open({str(marker)!r}, 'w').close()\nraise ValueError('broken')"
    )
    return marker


def tiny_program(folder, monkeypatch, glibc=None):
    """Install a package whose program is this machine's `echo`, and return an engine for it."""
    install(folder, monkeypatch, "tiny")
    (folder / "tiny/bin").mkdir(parents=True)
    shutil.copy("/bin/echo", folder / "tiny/bin/tiny")
    program = Program(distribution="tiny", folder="tiny", executable="bin/tiny", glibc=glibc)
    return EngineInfo(name="tiny", title="Tiny", apis=("chat",), program=program)
