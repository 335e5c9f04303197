"""How a command ends: its exit codes, and the error that is reported with no traceback."""

from enum import IntEnum


class ExitCode(IntEnum):
    FOUND = 1
    """The command worked, and found what it looks for."""
    FAILED = 2
    """Bad input, or a request that failed."""
    BROKEN_PIPE = 141


class CommandError(Exception):
    """Ends the command with `FAILED`. Each argument is one line that says what is wrong and what to do."""

    def __str__(self) -> str:
        return "\n".join(self.args)
