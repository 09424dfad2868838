"""A Git-native runner for teams of coding agents.

`__init__.pyi` lists the public API. Each name is imported on first use, so that the command line starts quickly.
"""

import sys
from collections.abc import Callable
from functools import cache

import lazy_loader

_USE_WSL = "Orchestra needs Linux or macOS. On Windows, run `wsl --install`, then install and run Orchestra inside WSL."


@cache
def _public_api() -> tuple[Callable[[str], object], list[str]]:
    """Return the function that imports a public name, and the names. The command line never needs them."""
    load, _, names = lazy_loader.attach_stub(__name__, __file__)
    return load, names


def __getattr__(name: str) -> object:
    load, names = _public_api()
    if name == "__all__":
        return names
    if sys.platform == "win32" and name in names:
        raise ImportError(_USE_WSL)
    return load(name)


def __dir__() -> list[str]:
    return _public_api()[1]
