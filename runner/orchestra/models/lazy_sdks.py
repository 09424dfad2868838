"""Loads only the parts of a provider's SDK that are used.

The SDKs' packages import thousands of generated types, for APIs that Orchestra never calls, and that takes
longer than all else before a run's first request. Here a package's `__init__` is not run: a name that it would
have imported is imported when it is asked for. Asking for any other name runs it as usual.
"""

import importlib
import os
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_DEFERRED = re.compile(r"(?:anthropic|openai)(?:\.(?:types|resources|lib|_cloud_clients)(?:\..+)?)?")
_RE_EXPORT = re.compile(r"^from (\.[\w.]+) import (?:\(([^)]*)\)|(.*))", re.M)


def defer_sdk_imports() -> None:
    """It affects the whole process, so it is for Orchestra's own commands, and not for the Python API."""
    # An SDK reads its logging variable in `__init__`.
    if not (os.environ.get("ANTHROPIC_LOG") or os.environ.get("OPENAI_LOG")):
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if _DEFERRED.fullmatch(name) else None
        if spec and spec.submodule_search_locations and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        self._module, self._has_run = module, False
        found = _RE_EXPORT.findall(self.get_source(self.name) or "")
        self._imports: list[tuple[str, str]] = [(source, many or one) for source, many, one in found]
        vars(module)["__getattr__"] = self._find

    def _find(self, name: str) -> object:
        known = vars(self._module)
        if source := self._source_of(name):
            known[name] = getattr(importlib.import_module(source, self.name), name)
        elif PathFinder.find_spec(f"{self.name}.{name}", known["__path__"]):
            importlib.import_module(f".{name}", self.name)
        elif not self._has_run:
            self._has_run = True
            super().exec_module(self._module)
        if name not in known:
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
        return known[name]

    def _source_of(self, name: str) -> str | None:
        for source, names in reversed(self._imports):
            if name in names and {name, f"{name} as {name}"} & {each.strip() for each in names.split(",")}:
                return source
        return None
