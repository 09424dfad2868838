"""Tells from a file's path whether it is a test, a lock file or source code."""

import re

_TEST_MODULE = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test)\.py$")
_TEST_FILE = re.compile(
    r"(?:^|/)(?:tests?|specs?|__tests__|__mocks__|__snapshots__|testdata)/"
    # Swift's and .NET's folders, and Gradle's further source sets.
    r"|(?:^|/)(?:Tests|[^/]+\.\w*(?:Tests?|Specs)|src/(?:[a-z]+Test|testFixtures))/"
    r"|(?:^|/)(?:\.rspec|phpunit(?:\.dist)?\.xml(?:\.dist)?)$"
    r"|(?:^|/)(?:tests?[_-][^/]*|[^/]*[_.-](?:tests?|spec)|tests?|[^/]*[a-z]Tests?)\.\w+$"
    r"|(?:^|/)(?:conftest\.py|\.?pytest\.(?:ini|toml)|(?:jest|vitest)\.(?:config|setup|workspace)\.\w+)$"
)
_LOCK_FILE = re.compile(
    r"(?:\.lockb?|\.lockfile|[.-]lock\.(?:json|ya?ml|hcl)|(?:^|/)(?:go\.sum|go\.work\.sum|npm-shrinkwrap\.json"
    r"|Package\.resolved|gems\.locked|pylock\.[^/]*toml|(?:requirements|constraints)[^/]*\.txt))$"
)
_SOURCE = re.compile(
    r"\.(?:py|[cm]?[jt]sx?|vue|svelte|go|rs|java|kt|scala|rb|php|cs|fs|vb|swift|exs?|c|cc|cpp|cxx|h|hpp|sh)$"
)
_BESIDE_THE_CODE = re.compile(
    r"^(?:docs?|examples?|benchmarks?)/|^\.|(?:^|/)(?:setup\.py|noxfile\.py|Package\.swift|mix\.exs|[^/]+\.config\.[cm]?[jt]s)$"
)


def is_test_file(path: str) -> bool:
    """Return whether the path is that of a test, its data, or a file that only configures a test runner."""
    return bool(_TEST_FILE.search(path))


def is_pytest_module(path: str) -> bool:
    return bool(_TEST_MODULE.search(path))


def is_lock_file(path: str) -> bool:
    return bool(_LOCK_FILE.search(path))


def is_source(path: str) -> bool:
    """Return whether the path is that of the project's own code, and not of a test, example or build script."""
    return bool(_SOURCE.search(path)) and not is_test_file(path) and not _BESIDE_THE_CODE.search(path)
