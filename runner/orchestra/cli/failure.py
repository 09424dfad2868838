"""What the user reads when a command fails."""

from orchestra.cli.output import say
from orchestra.core.crash import describe
from orchestra.core.errors import Suspension, UsageError
from orchestra.core.status import USAGE_EXIT_CODE


def report_failure(error: Exception) -> int:
    """Print the error, and return the exit code that goes with it."""
    if isinstance(error, UsageError):
        for problem in error.problems:
            say(f"Error: {problem}", err=True, color="red")
        return USAGE_EXIT_CODE
    say(f"Error: {describe(error)}", err=True, color="red")
    return error.status.exit_code if isinstance(error, Suspension) else 1
