"""Runs inside a sandbox, on Python 3.8 or newer: makes a virtual environment quickly.

Usage: `make_venv.py FOLDER inherited|isolated`. An inherited one also sees this Python's packages.
"""

from __future__ import annotations

import os
import site
import sys
import venv
from pathlib import Path

_LAUNCHER = '#!/bin/sh\nexec "${{0%/*}}/python" -c {code} "$@"\n'


def make(folder: Path, *, inherit: bool) -> None:
    venv.create(folder, symlinks=True)
    packages = folder / "lib" / f"python{sys.version_info[0]}.{sys.version_info[1]}" / "site-packages"
    if inherit:
        # Unlike `system_site_packages`, this also sees the packages of an image's own virtual environment.
        lines = [f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages()]
        (packages / "~inherited.pth").write_text("".join(lines))
        _add_launchers(folder / "bin")
    _add_pip(packages)


def _add_launchers(folder: Path) -> None:
    """Add scripts for the inherited packages' programs, so that they also see what pip installs later."""
    import shlex
    from importlib.metadata import distributions

    for distribution in distributions(path=site.getsitepackages()):
        for entry in distribution.entry_points:
            launcher = folder / os.path.basename(entry.name)
            if entry.group == "console_scripts" and not launcher.exists():
                module, _, function = entry.value.partition("[")[0].partition(":")
                code = (
                    f"import sys; del sys.path[0]; sys.argv[0] = {entry.name!r}; import importlib; "
                    f"sys.exit(importlib.import_module({module.strip()!r}).{function.strip()}())"
                )
                launcher.write_text(_LAUNCHER.format(code=shlex.quote(code)))
                launcher.chmod(0o755)


def _add_pip(packages: Path) -> None:
    """Unpack the pip wheel that comes with Python, which is far quicker than ensurepip."""
    import sysconfig
    import zipfile

    folders = [sysconfig.get_config_var("WHEEL_PKG_DIR"), Path(os.__file__).parent / "ensurepip" / "_bundled"]
    wheels = [wheel for folder in folders if folder for wheel in Path(folder).glob("pip-*.whl")]
    if wheels:
        with zipfile.ZipFile(wheels[0]) as archive:
            archive.extractall(packages)


if __name__ == "__main__":
    make(Path(sys.argv[1]), inherit=sys.argv[2] == "inherited")
