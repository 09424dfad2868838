import subprocess
import zipfile

import pytest

from orchestra.core.errors import RunFailed
from orchestra.environment.engines import layer, wheels
from orchestra.environment.engines.installed import find_installed
from orchestra.environment.registries import read_host_settings
from tests.support.engine_programs import tiny_program

ARM_PROGRAM = b"\x7fELF".ljust(18, b"\0") + (183).to_bytes(2, "little")


def publish(index, version, platform, content):
    folder, tag = index / "tiny", f"py3-none-{platform}"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"tiny-{version}-{tag}.whl", "w") as wheel:
        entry = zipfile.ZipInfo("tiny/bin/tiny")
        entry.external_attr = 0o755 << 16
        wheel.writestr(entry, content)
        metadata = f"Metadata-Version: 2.1\nName: tiny\nVersion: {version}\nRequires-Dist: absent\n"
        wheel.writestr(f"tiny-{version}.dist-info/METADATA", metadata)
        wheel.writestr(f"tiny-{version}.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")
    links = (f'<a href="{path.name}">{path.name}</a>' for path in folder.glob("*.whl"))
    (folder / "index.html").write_text("".join(links))


@pytest.mark.slow
def test_a_mac_gets_the_linux_wheel_of_its_own_version_once(tmp_path, monkeypatch, home):
    installed = find_installed(tiny_program(tmp_path / "site", monkeypatch))
    (installed.folder / "bin/tiny").write_bytes(b"\xcf\xfa\xed\xfe")
    index, said = tmp_path / "index", []
    publish(index, "1.2", "macosx_11_0_arm64", b"mac")
    publish(index, "1.2", "manylinux_2_28_aarch64", ARM_PROGRAM)
    publish(index, "1.3", "manylinux_2_17_aarch64", ARM_PROGRAM + b"newer")
    monkeypatch.setenv("PIP_INDEX_URL", index.as_uri())
    monkeypatch.setattr(wheels, "_index_variables", lambda registries: {})
    for _ in range(2):
        program = wheels.linux_folder(installed, "arm64", home, said.append) / "bin/tiny"
        assert (program.read_bytes(), program.stat().st_mode & 0o777) == (ARM_PROGRAM, 0o755)
    assert said == ["Downloading tiny 1.2 for Linux on arm64"]
    with pytest.raises(RunFailed, match=r"Could not download tiny==1\.2 for Linux on amd64"):
        wheels.linux_folder(installed, "amd64", home, said.append)
    assert wheels.prune(home, unused_days=1, dry_run=False) == []
    assert wheels.prune(home, unused_days=0, dry_run=False) == ["tiny-1.2-arm64"] and not program.exists()


def test_an_index_in_uvs_settings_is_handed_to_pip_with_its_login(monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    monkeypatch.setenv("UV_DEFAULT_INDEX", "https://me:p%40ss@index.example/simple/")
    variables = wheels._index_variables(read_host_settings().registries)
    assert variables["PIP_INDEX_URL"] == "https://me:p%40ss@index.example/simple/"


@pytest.mark.parametrize(
    ("getconf", "status"),
    [("echo glibc 2.17", 17), ("echo glibc 2.39.9000", 39), ("return 1", 200), ("echo unknown", 200)],
)
def test_the_probe_tells_glibcs_version_from_musl(getconf, status):
    script = f"getconf() {{ {getconf}; }}; python3() {{ return 1; }}\n{layer._GLIBC_PROBE}"
    assert subprocess.run(["sh", "-c", script]).returncode == status
