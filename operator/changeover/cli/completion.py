"""Completion for `kubectl changeover`, which kubectl asks of a program named kubectl_complete-changeover."""

import typer
from typer._completion_classes import BashComplete
from typer.main import get_command

PROGRAM = "kubectl_complete-changeover"
_OR_FILE_NAMES = ":0"
_NO_FILE_NAMES = ":4"


def complete_for_kubectl(app: typer.Typer, args: list[str]) -> list[str]:
    """The candidates for the last of `args`, then kubectl's directive."""
    *before, word = args or [""]
    found = BashComplete(get_command(app), {}, PROGRAM, "").get_completions(before, word)
    names = [item.value for item in found if item.type == "plain"]
    return [*names, _NO_FILE_NAMES if names else _OR_FILE_NAMES]
