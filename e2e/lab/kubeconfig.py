"""Writes kubeconfig files. Each has one context, so its readers need no `--context`."""

import json
from pathlib import Path
from typing import Any


def write_kubeconfig(path: Path, cluster: dict[str, Any], token: str) -> Path:
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "lab", "user": {"token": token}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
    }
    path.touch(mode=0o600)
    path.write_text(json.dumps(document, indent=2))
    return path
