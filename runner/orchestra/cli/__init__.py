"""The command line: a thin front over the Python API. `main.py` has the table of commands."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
