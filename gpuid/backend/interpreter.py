"""The Python with which to start a helping process."""

import sys
from pathlib import Path


def own_python() -> str | None:
    """None in a frozen or embedded Python, whose ``sys.executable`` is the application itself."""
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    return sys.executable if is_python and not getattr(sys, "frozen", False) else None
