"""The operator's memory and its time to start depend on what it imports."""

import subprocess
import sys

PROGRAM = """
import sys
from changeover.cli.lean_import import import_operator
from changeover.cli.main import build_app

build_app(only_run=True)
import_operator()
print(sorted({"kopf", "kubernetes", "pykube", "rich"} & sys.modules.keys()))
import kubernetes.aio.config, rich.console
"""


def test_the_operator_loads_no_optional_library_and_can_still_import_them():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).strip() == "['kopf']"
