"""Which new files are no part of a change."""

from __future__ import annotations

import os
import re
import subprocess
from fnmatch import translate

from .operations import Failure
from .store import GuestGit

# These rank below the project's own .gitignore, which can take any of them back with `!`.
CACHES = (
    *("__pycache__/", "*.py[co]", "*.egg-info/", ".eggs/", ".venv/", ".tox/", ".nox/", ".ipynb_checkpoints/"),
    *(
        ".pytest_cache/",
        ".mypy_cache/",
        ".ruff_cache/",
        ".hypothesis/",
        ".coverage",
        ".coverage.*",
        "htmlcov/",
    ),
    *("node_modules", ".pnpm-store/", ".npm/", ".eslintcache", "*.tsbuildinfo", ".nyc_output/"),
    *(".next/", ".nuxt/", ".turbo/", ".parcel-cache/", ".gradle/", ".cache/", ".DS_Store", "nohup.out"),
)
_BUILD_FOLDERS = ("build", "_build", "dist", "target", "out", "obj", "coverage", "venv", "cmake-build-*")
_BUILD_FILES = ("*.[oa]", "*.so", "*.dylib", "*.class", "*.log", "coverage.xml", "junit*.xml", "lcov.info")
_BY_PRODUCT = re.compile(
    "|".join(translate(pattern.rstrip("/")) for pattern in (*CACHES, *_BUILD_FOLDERS, *_BUILD_FILES))
)
_LOCK_FILE = re.compile(r"(\.lockb?|\.lockfile|[.-]lock\.(json|ya?ml|hcl)|(^|/)go\.(work\.)?sum)$")
_CACHE_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")
# Git refuses every name that some file system would take for `.git`.
_DOT_GIT = re.compile(r"(^|\\)(\.git|git~1)[. ]*($|[\\:])", re.I)
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def is_by_product(path: str) -> bool:
    """Return whether the path is, or is in, what tools usually leave behind: a cache, a log or build output."""
    return any(map(_BY_PRODUCT.match, path.split("/")))


def is_lock_file(path: str) -> bool:
    return bool(_LOCK_FILE.search(path))


class Ignores:
    """Tells which paths Git ignores, by asking one long-lived process and caching its answers."""

    def __init__(self, git: GuestGit) -> None:
        self._git = git
        self._process: subprocess.Popen[bytes] | None = None
        self._answers: dict[tuple[str, bool], bool] = {}

    def forget(self) -> None:
        """Clear the cached answers, after a .gitignore has changed."""
        self._answers.clear()
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def cover(self, path: str, is_folder: bool) -> bool:
        key = (path, is_folder)
        if key not in self._answers:
            forbidden = _DOT_GIT.search(_INVISIBLE.sub("", os.path.basename(path)))
            self._answers[key] = bool(forbidden) or self._ask(path)
        if self._answers[key] or not is_folder:
            return self._answers[key]
        return self.is_cache(path)

    def is_cache(self, folder: str) -> bool:
        return any(os.path.exists(f"{self._git.workdir}/{folder}/{marker}") for marker in _CACHE_MARKERS)

    def _ask(self, path: str) -> bool:
        if not self._process or self._process.poll() is not None:
            options = ("--no-index", "--stdin", "-z", "--verbose", "--non-matching")
            self._process = self._git.start(
                "check-ignore", *options, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
        assert self._process.stdin and self._process.stdout
        os.write(self._process.stdin.fileno(), b"./%b\0" % os.fsencode(path))
        answer = b""
        while answer.count(b"\0") < 4:
            if not (chunk := os.read(self._process.stdout.fileno(), 2**16)):
                raise Failure(f"Git could not tell whether {path} is ignored.")
            answer += chunk
        pattern = answer.split(b"\0")[2]
        return bool(pattern) and not pattern.startswith(b"!")
