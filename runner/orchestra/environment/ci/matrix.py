"""Chooses the most ordinary entry of a job's matrix: Linux, and a stable version near the image's."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, product
from typing import Any

from orchestra.environment.ci.yaml_file import text_of
from orchestra.environment.project import items, table
from orchestra.environment.versions import TOOLS, LanguageTool

MAX_ENTRIES = 256
_MAX_AXES = 20
Entry = dict[str, Any]
Preferred = Mapping[LanguageTool, str]
"""The release of each tool that the project's manifests would give it."""

OTHER_SYSTEM = re.compile(r"windows|\bwin(32|64)?\b|mac-?os|\bmac\b|osx|darwin|bsd\b|android|\bios\b", re.I)
_UNUSUAL = re.compile(
    r"(?<![a-z])(nightly|beta|alpha|canary|dev|head|rc|pre|next|tip|master|experimental|pypy|graalpy|jruby"
    r"|truffleruby|min|minimal|minimum|msrv|lowest|oldest|old|legacy|arm\w*|aarch64|i[36]86|s390x|ppc\w*|riscv\w*"
    r"|musl|wasm\w*|wasi|cross|miri|valgrind|saniti[sz]\w*|[amt]san|fuzz\w*|bench\w*"
    r"|e2e|race|acceptance|(?<!continuous[-_ ])integration|external"
    r"|downstream|stress|smoke|playwright|cypress|docs?|examples?|release|publish|deploy|conda|no|without)(?![a-z])"
    r"|\d\.\d+t\b",
    re.I,
)
_FLOATING = re.compile(r"stable|latest|lts.*|\d\.x|ruby", re.I)


def oddity(text: str) -> int:
    """Return how many words suggest that a job or an entry is not the ordinary way to run the tests."""
    return len({match[0].lower() for match in _UNUSUAL.finditer(text)})


def distance(tool: LanguageTool, version: str, preferred: Preferred) -> int:
    """Return how far a version is from the preferred one. With no preference, newer is nearer."""
    if not version or _FLOATING.fullmatch(version):
        return 0
    if not (release := tool.release(version)):
        return 10**6
    return abs(ordinal(release) - (ordinal(preferred.get(tool, "")) or 10**6))


def entries(matrix: Mapping[str, Any]) -> list[Entry]:
    """Return a matrix's combinations, by GitHub's rules for `exclude` and `include`."""
    axes = {key: items(values) for key, values in matrix.items() if key not in ("include", "exclude")}
    axes = dict(islice(axes.items(), _MAX_AXES))
    combinations = islice(product(*axes.values()), MAX_ENTRIES) if axes else ()
    excluded, included = (
        [table(entry) for entry in items(matrix.get(key))[:MAX_ENTRIES] if table(entry)]
        for key in ("exclude", "include")
    )
    found = [dict(zip(axes, values, strict=True)) for values in combinations]
    found = [entry for entry in found if not any(rule.items() <= entry.items() for rule in excluded)]
    added = []
    for extra in included:
        fitting = [entry for entry in found if all(entry[key] == extra[key] for key in axes if key in extra)]
        for entry in fitting:
            entry.update(islice(extra.items(), _MAX_AXES))
        if not fitting:
            added.append(extra)
    return [*found, *added] or [{}]


def work_of(matrix: Mapping[str, Any]) -> int:
    """Return about how much work it is to choose an entry, in the units of `Project.limited`."""
    sizes = {key: len(items(values)) for key, values in islice(matrix.items(), _MAX_AXES)}
    rules = sizes.pop("include", 0) + sizes.pop("exclude", 0)
    return (min(math.prod(sizes.values()), MAX_ENTRIES) + rules) * (rules + 20 * len(sizes) + 20)


def best_entry(candidates: Iterable[Entry], preferred: Preferred) -> Entry | None:
    """Return the most ordinary entry, or None if none is for Linux."""

    def rank(entry: Entry) -> tuple[int, int, list[int]]:
        values = list(_flat(entry))
        asked = [(tool, value) for key, value in values if (tool := _tool_for(key, preferred))]
        newness = [-ordinal(value) for _, value in values]
        return oddity(describe(entry)), sum(distance(*pair, preferred) for pair in asked), newness

    on_linux = (entry for entry in candidates if not OTHER_SYSTEM.search(describe(entry)))
    return min(on_linux, key=rank, default=None)


def describe(entry: Entry) -> str:
    """Return an entry's values, and the names of the flags that it sets. Commands and options are left out."""
    values = (key if value == "true" else value for key, value in _flat(entry))
    return " ".join(value for value in values if not value.startswith("-") and len(value) < 50)


def _flat(entry: Entry) -> Iterator[tuple[str, str]]:
    for key, value in islice(entry.items(), _MAX_AXES):
        inner = islice(value.items(), _MAX_AXES) if isinstance(value, dict) else [(key, value)]
        yield from ((name, text_of(each)[:100]) for name, each in inner)


def _tool_for(key: str, preferred: Preferred) -> LanguageTool | None:
    word = re.sub(r"[-_]?(versions?|ver)$", "", key.lower())
    word = {"py": "python", "jdk": "java", "toolchain": "rust", "channel": "rust"}.get(word, word)
    return next((tool for tool in TOOLS if word in tool.names), None) if word else next(iter(preferred), None)


def ordinal(version: str) -> int:
    """Return a number that grows with a version's first two parts. It is 0 for a name such as `stable`."""
    match = re.match(r"(\d{1,3})(?:\.(\d{1,3}))?", version)
    return int(match[1]) * 1000 + int(match[2] or 0) if match else 0
