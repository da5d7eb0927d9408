"""Cited, never-stale answers from an organisation's rules and handbooks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from citewell.core.errors import CitewellError

if TYPE_CHECKING:
    from citewell.app import Citewell, Replica
    from citewell.core.access import Asker
    from citewell.core.records import Reply, Source

__all__ = ["Asker", "Citewell", "CitewellError", "Replica", "Reply", "Source"]
_EXPORT_MODULES = {
    "Asker": "core.access",
    "Citewell": "app",
    "Reply": "core.records",
    "Replica": "app",
    "Source": "core.records",
}


def __getattr__(name: str) -> Any:
    """Import an export on first use, so that the command line starts quickly."""
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"citewell.{_EXPORT_MODULES[name]}"), name)
