"""Split a large data set into regions of different intrinsic dimension.

Public names load on first use, so that importing gpuid stays quick. __init__.pyi lists them, both
for type checkers and for this module.
"""

import re
from importlib import import_module
from pathlib import Path

__version__ = "0.3.0"

_STUB = Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8")
_HOMES = {name: home for home, name in re.findall(r"^from (\S+) import (\w+) as", _STUB, re.M)}

__all__ = sorted(name for name, home in _HOMES.items() if home != __name__)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gpuid' has no attribute {name!r}")
    if _HOMES[name] == __name__:
        return import_module(f"gpuid.{name}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
