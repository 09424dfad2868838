"""Whether the token counts that a server reports can be true."""

from orchestra.core.messages import Usage

# No model reads or writes more in one call.
MAX_INPUT = 10_000_000
MAX_OUTPUT = 1_000_000


def plausible_usage(usage: Usage | None) -> Usage | None:
    """Return the counts as integers, or None where any of them is nonsense."""
    if usage is None:
        return None
    counts = {}
    for name, count in vars(usage).items():
        most = MAX_OUTPUT if name in ("output", "reasoning") else MAX_INPUT
        if type(count) not in (int, float) or not 0 <= count <= most or count % 1:
            return None
        counts[name] = int(count)
    return Usage(**counts)
