"""Makes the modules that the host sent importable, without touching the disk, and starts the guest."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from typing import Any, BinaryIO

PACKAGE = "orchestra_sandbox.guest"


class SourceImporter:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = {f"{PACKAGE}.{name}": source for name, source in sources.items()}
        self._sources.update({"orchestra_sandbox": "", PACKAGE: ""})

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        loader: Any = self
        return ModuleSpec(name, loader, is_package=not name.startswith(f"{PACKAGE}."))

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self._sources[module.__name__], module.__name__, "exec"), vars(module))


def boot(stream: BinaryIO, shipment: dict[str, Any]) -> None:
    sys.meta_path.insert(0, SourceImporter(shipment["sources"]))
    from orchestra_sandbox.guest.main import main

    main(stream, shipment["paths"])
