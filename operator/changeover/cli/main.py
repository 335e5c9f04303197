"""The entry point of `changeover` and `kubectl changeover`.

Every command's module is imported for --help, so it imports Kopf, aiohttp, the models and the API client
inside its function. The operator imports no other command, and nothing that prints.
"""

import importlib
import io
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

from changeover.cli import completion
from changeover.cli.exit_codes import ExitCode
from changeover.cli.options import command_first
from changeover.errors import ChangeoverError

_COMMANDS = {
    **{name: [name] for name in ("run", "plan", "diff", "status", "audit", "enroll", "adopt", "release")},
    "controls": ["pause", "resume", "retry"],
    "replace": ["replace"],
    "revisions": ["restart", "history", "undo"],
    "crd": ["crd"],
    "guard": ["guard"],
}
"""By module, in the order of --help. A command takes its name and its help from its function."""


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"changeover {version('changeover')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Move stateful workloads to a new user or group, one member at a time, with their data."""


def build_app(*, as_plugin: bool = False, only_run: bool = False) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=not as_plugin,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in ["run"] if only_run else _COMMANDS:
        module = importlib.import_module(f"changeover.cli.commands.{name}")
        for command in _COMMANDS[name]:
            app.command()(getattr(module, command))
    return app


def _say_error(*lines: str) -> None:
    from changeover.cli.output import say, styled

    for line in lines:
        say(styled("error: ", "red") + styled(line), stderr=True)


def main() -> None:
    program, args = Path(sys.argv[0]).stem, command_first(sys.argv[1:])
    as_plugin = program.startswith("kubectl")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app = build_app(as_plugin=as_plugin, only_run=args[:1] == ["run"])
    if program == completion.PROGRAM:
        print(*completion.complete_for_kubectl(app, args), sep="\n")
        return
    try:
        app(args, prog_name="kubectl changeover" if as_plugin else "changeover")
    except ChangeoverError as error:
        _say_error(*error.args)
    except MemoryError as error:
        error.__traceback__ = error.__context__ = None  # They hold what filled the memory.
        _say_error("Out of memory: allow more, or give less input.")
    except Exception:
        # Python would exit 1, which a pipeline reads as a result.
        traceback.print_exc()
    sys.exit(ExitCode.FAILED)
