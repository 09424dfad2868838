import shutil
import subprocess
from pathlib import Path

import pytest

from orchestra import environment

# Installs a program that prints the package that it came from.
NPM = """#!/bin/sh
mkdir -p "$5/bin"
for name in pnpm yarn; do printf '#!/bin/sh\\necho %s' "$6" > "$5/bin/$name"; chmod +x "$5/bin/$name"; done
"""
NINE = {"pnpm-lock.yaml": "lockfileVersion: '9.0'\n"}
BERRY = {"yarn.lock": "__metadata:\n  version: 8\n"}


@pytest.mark.parametrize(
    ("files", "package"),
    [
        ({"pnpm-lock.yaml": "lockfileVersion: 5.3\n"}, "pnpm@6"),
        ({"pnpm-lock.yaml": "lockfileVersion: 5.4\r\n"}, "pnpm@7"),
        ({"pnpm-lock.yaml": "lockfileVersion: '6.0'\n"}, "pnpm@8"),
        (NINE, "pnpm@9"),
        (NINE | {"pnpm-workspace.yaml": "packages:\n  - member\n"}, "pnpm@9"),
        (NINE | {"pnpm-workspace.yaml": "packages: []\nonlyBuiltDependencies: [esbuild]\n"}, "pnpm@10"),
        (NINE | {"package.json": '{"pnpm": {"onlyBuiltDependencies": []}}'}, "pnpm@10"),
        (NINE | {"package.json": '{"engines": {"pnpm": ">=10.4"}}'}, "pnpm@10"),
        (NINE | {"pnpm-workspace.yaml": "allowBuilds:\n  esbuild: true\n"}, "pnpm@11"),
        ({"yarn.lock": "# yarn lockfile v1\n"}, "1.22.22"),
        (BERRY, "@yarnpkg/cli-dist@4"),
        ({"yarn.lock": "__metadata:\r\n  version: 6\r\n"}, "@yarnpkg/cli-dist@3"),
        (BERRY | {".yarnrc.yml": "yarnPath: .yarn/releases/yarn.cjs\n"}, "1.22.22"),
    ],
)
def test_an_unpinned_manager_fits_the_lock_file(files, package, tmp_path):
    shims, programs, member = (tmp_path / each for each in (".orchestra/bin", "bin", "project/member"))
    for folder in (shims, programs, member):
        folder.mkdir(parents=True)
    for name, text in files.items():
        (member.parent / name).write_text(text)
    name = "yarn" if "yarn.lock" in files else "pnpm"
    shim = Path(environment.__file__).with_name("shim.sh").read_text()
    scripts = {shims / name: shim, programs / "npm": NPM, programs / "yarn": "#!/bin/sh\necho 1.22.22"}
    for path, text in scripts.items():
        path.write_text(text)
        path.chmod(0o755)
    for each in ("grep", "mkdir", "chmod"):
        (programs / each).symlink_to(shutil.which(each))
    env = {"HOME": str(tmp_path), "PATH": f"{shims}:{programs}"}
    assert subprocess.check_output([shims / name], cwd=member, env=env, text=True).strip() == package


@pytest.mark.parametrize(("name", "sparing"), [("uv", "sync --inexact -q"), ("poetry", "install -q")])
def test_a_second_project_does_not_remove_the_packages_of_the_first(name, sparing, tmp_path):
    shims, programs, venv = (tmp_path / each for each in (".orchestra/bin", "bin", ".venv"))
    for folder in (shims, programs, venv, tmp_path / "project/a", tmp_path / "project/b"):
        folder.mkdir(parents=True)
    (venv / "pyvenv.cfg").touch()
    subprocess.run(["git", "init", "-q", tmp_path / "project"], check=True)
    shim = Path(environment.__file__).with_name("shim.sh").read_text()
    for path, text in {shims / name: shim, programs / name: '#!/bin/sh\necho "$@"'}.items():
        path.write_text(text)
        path.chmod(0o755)
    env = {
        "HOME": str(tmp_path),
        "PATH": f"{shims}:{programs}:{Path(shutil.which('git')).parent}:/usr/bin:/bin",
    }
    said = [
        subprocess.check_output(
            [name, "sync", "-q"], cwd=tmp_path / "project" / folder, env=env, text=True
        ).strip()
        for folder in "aaba"
    ]
    assert said == ["sync -q", "sync -q", sparing, sparing]
