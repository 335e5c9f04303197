"""Watches StatefulClusters and their objects with Kopf, and tracks whether each watch is open."""

import importlib
import sys


def _import_kopf_alone() -> None:
    """Kopf imports these optional libraries if it finds them. That takes 15 MiB, for models we never use."""
    hidden = {"kubernetes", "pykube"} - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module("kopf")
    finally:
        for name in hidden:
            del sys.modules[name]


_import_kopf_alone()
