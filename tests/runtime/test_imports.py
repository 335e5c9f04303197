"""The operator's memory and its time to start depend on what it imports."""

import subprocess
import sys


def test_the_operator_loads_no_client_library_and_can_still_import_one():
    program = (
        "import sys, changeover.cli.main, changeover.runtime.process;"
        "print(sorted({'kopf', 'kubernetes', 'pykube'} & sys.modules.keys()));"
        "import kubernetes.aio.config"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "['kopf']"
