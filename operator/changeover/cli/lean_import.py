"""Imports the operator without the libraries that Kopf and structlog load only if they find them.

Those would take 18 MiB and a quarter of the time to start, for models and colours that it never uses.
"""

import importlib
import sys

_OPTIONAL = {"kubernetes", "pykube", "rich"}


def import_operator() -> None:
    hidden = _OPTIONAL - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module("changeover.runtime.process")
    finally:
        for name in hidden:
            del sys.modules[name]
