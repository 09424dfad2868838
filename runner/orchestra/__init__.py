"""A Git-native runner for teams of coding agents.

`__init__.pyi` lists the public API. Each name is imported on first use, so that the command line starts quickly.
"""

import sys

import lazy_loader

_USE_WSL = "Orchestra needs Linux or macOS. On Windows, run `wsl --install`, then install and run Orchestra inside WSL."
_import, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if sys.platform == "win32" and name in __all__:
        raise ImportError(_USE_WSL)
    return _import(name)
