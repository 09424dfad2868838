"""The guest's own repository. It lies outside the clone, so nothing done to the clone's .git can harm it."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress

from .operations import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    Entry = tuple[str, str]
    """A mode and an object's id, as a tree holds them."""

FOLDER, FILE, PROGRAM, LINK, SUBMODULE = "40000", "100644", "100755", "120000", "160000"
_ASK_SECONDS = 20
_ENV = {
    "PATH": os.environ.get("PATH", os.defpath),
    "LC_ALL": "C",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_FLUSH": "1",
}


class GuestGit:
    def __init__(self, git_dir: str, workdir: str, index: str = "index") -> None:
        self.git_dir = git_dir
        self.workdir = workdir
        self.index = os.path.join(git_dir, index)

    def __call__(self, *arguments: str, stdin: Iterable[bytes] = ()) -> bytes:
        # Through files, so that no pipe can fill up.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = self.start(*arguments, stdout=output.fileno(), stderr=errors.fileno())
            assert process.stdin
            with process, suppress(BrokenPipeError), process.stdin:
                process.stdin.writelines(stdin)
            if process.returncode:
                errors.seek(0)
                raise Failure(f"git {arguments[0]}: {errors.read(4000).decode(errors='replace').strip()}")
            output.seek(0)
            return output.read()

    def ask(self, *arguments: str, separator: str = "\0") -> list[str]:
        """Return the fields of the answer. An agent may have broken the repository, so a failure has none."""
        with self.start(*arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            try:
                output = process.communicate(timeout=_ASK_SECONDS)[0]
            except subprocess.TimeoutExpired:
                process.kill()
                return []
        return [] if process.returncode else os.fsdecode(output).split(separator)[:-1]

    def start(self, *arguments: str, stdout: int, stderr: int) -> subprocess.Popen[bytes]:
        env = {**_ENV, "GIT_DIR": self.git_dir, "GIT_WORK_TREE": self.workdir, "GIT_INDEX_FILE": self.index}
        command = ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "checkout.workers=0", *arguments]
        os.makedirs(self.workdir, exist_ok=True)
        try:
            return subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, cwd=self.workdir, env=env
            )
        except FileNotFoundError:
            raise Failure("Git is not installed in the sandbox.") from None

    def create(self, commit: str, config: str = "") -> None:
        """Write an empty repository for objects with ids like this commit's, as in gitrepository-layout(5).

        `git init` might choose another format for refs than the files that the guest writes.
        """
        for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags"):
            os.makedirs(os.path.join(self.git_dir, name), exist_ok=True)
        self.put("HEAD", ["ref: refs/heads/main"])
        settings = ["[core]", "bare = false", "logAllRefUpdates = true", "precomposeUnicode = true"]
        if os.path.exists(os.path.join(self.git_dir, "head")):
            settings.append("ignoreCase = true")
        if len(commit) == 64:
            settings += ["repositoryFormatVersion = 1", "[extensions]", "objectFormat = sha256"]
        else:
            settings.append("repositoryFormatVersion = 0")
        self.put("config", [*settings, config])

    def ensure_index(self, commit: str) -> None:
        """Fill the index from a commit, unless there is one. Most runs never need the store's."""
        if not os.path.exists(self.index):
            self("read-tree", commit)

    def put(self, name: str, lines: Iterable[str]) -> None:
        """Replace one of the repository's own files. No lines mean no file."""
        path = os.path.join(self.git_dir, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        text = "".join(f"{line}\n" for line in lines)
        with open(path, "wb") as file:
            file.write(os.fsencode(text))
        if not text:
            os.unlink(path)

    def folders(self, commit: str) -> dict[str, dict[str, Entry]]:
        """Return each folder's entries by name. A folder's key is empty, or ends in a slash."""
        folders: dict[str, dict[str, Entry]] = {"": {}}
        for line in fields(self("ls-tree", "-r", "-t", "-z", commit)):
            details, _, path = line.partition("\t")
            mode, kind, name = details.split()
            if kind == "tree":
                mode, folders[f"{path}/"] = FOLDER, {}
            folder, own = split(path)
            folders[folder][own] = (mode, name)
        return folders


def fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def listing(paths: Iterable[str]) -> list[bytes]:
    return [os.fsencode(path) + b"\0" for path in paths]


def split(path: str) -> tuple[str, str]:
    cut = path.rfind("/") + 1
    return path[:cut], path[cut:]
