"""Linux namespaces with no daemon: the machine's own programs, read-only, and nothing of the user's."""

import asyncio
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestra_sandbox.backends.local import NOBODY, LocalMachine, make_folder, spawn
from orchestra_sandbox.backends.machine import Machine
from orchestra_sandbox.errors import SandboxUnavailable
from orchestra_sandbox.shipment import PYTHON_ARGUMENTS
from orchestra_sandbox.spec import GROUP_LINE, ISOLATED_PATHS, PASSWD_LINE, USER_ID, USER_NAME, SandboxSpec

# Not /run or /var: a socket there could be reached even through a read-only mount.
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")
# These often hold the credentials of a proxy or mirror.
BLANKED = ("/etc/environment", "/etc/gitconfig", "/etc/npmrc", "/etc/pip.conf", "/etc/uv/uv.toml")
SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
WRITABLE = {
    "workspace": ISOLATED_PATHS.workdir,
    "home": ISOLATED_PATHS.home,
    "scratch": ISOLATED_PATHS.scratch,
    "tmp": "/tmp",
    # In memory, as it usually is, it would count towards no limit.
    "shm": "/dev/shm",
}


async def check() -> None:
    machine = await _spawn(["python3", "-I", "-S", "-c", ""], {})
    status = await machine.process.wait()
    machine.stream.close()
    cause = await machine.stop()
    if status:
        raise SandboxUnavailable(
            f"bubblewrap does not work here ({cause}): it needs unprivileged user namespaces, "
            "and a `python3` outside the home folder."
        )


async def start(spec: SandboxSpec) -> Machine:
    return await _spawn(["python3", *PYTHON_ARGUMENTS], spec.read_only)


async def _spawn(command: Sequence[str], read_only: Mapping[str, str]) -> LocalMachine:
    program = shutil.which("bwrap")
    if not program:
        raise SandboxUnavailable("bubblewrap is not installed: on Linux, install the `bubblewrap` package.")
    # Started by root, the sandbox's user would still be root to the host's files.
    as_root = os.geteuid() == 0
    folder = await asyncio.to_thread(_prepare_folder, as_root)
    identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if as_root else {}
    env = {"PATH": _visible_path(), "HOME": ISOLATED_PATHS.home, "USER": USER_NAME, "LANG": "C.UTF-8"}
    arguments = [
        *("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
        *("--uid", str(USER_ID), "--gid", str(USER_ID)),
        *_mounts(folder, read_only),
    ]
    return await spawn([program, *arguments, *command], folder, ISOLATED_PATHS, env, **identity)


def _prepare_folder(as_root: bool) -> Path:
    folder = make_folder(*WRITABLE)
    (folder / "passwd").write_text(f"root:x:0:0::/root:/bin/sh\n{PASSWD_LINE}")
    (folder / "group").write_text(f"root:x:0:\n{GROUP_LINE}")
    (folder / "blank").touch()
    if as_root:
        try:
            for path in (*folder.iterdir(), folder):
                os.chown(path, NOBODY, NOBODY)
        except OSError as error:
            shutil.rmtree(folder)
            raise SandboxUnavailable(f"bubblewrap cannot give up root here: {error.strerror}.") from error
    return folder


def _mounts(folder: Path, read_only: Mapping[str, str]) -> list[str]:
    mounts = ["--proc", "/proc", "--dev", "/dev"]
    for path in SYSTEM:
        mounts += ["--ro-bind-try", path, path]
    if _is_system(home := Path.home().resolve()) and home.is_dir():
        mounts += ["--tmpfs", str(home)]
    replaced = {"/etc/passwd": "passwd", "/etc/group": "group", **dict.fromkeys(BLANKED, "blank")}
    for path, name in replaced.items():
        if os.path.isfile(path) and _is_system(target := Path(path).resolve()):
            mounts += ["--ro-bind", str(folder / name), str(target)]
    for name, path in WRITABLE.items():
        mounts += ["--bind", str(folder / name), path]
    for path, source in read_only.items():
        mounts += ["--ro-bind", source, path]
    return [*mounts, "--remount-ro", "/dev", "--remount-ro", "/"]


def _visible_path() -> str:
    folders = [folder for folder in os.get_exec_path() if _is_system(Path(folder))]
    # A virtual environment's Python may be a link into the hidden home.
    usable = [folder for folder in folders if _is_system(Path(folder, "python3").resolve())]
    return os.pathsep.join(dict.fromkeys([*usable, *SYSTEM_PATH]))


def _is_system(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in SYSTEM)
