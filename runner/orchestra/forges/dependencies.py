"""Reads "Depends on #N" from an issue, and puts issues in an order that respects it."""

import re
from collections.abc import Callable, Sequence

from orchestra.forges.threads import as_shown

Dependencies = Callable[[int], Sequence[int]]
_CODE_OR_QUOTE = re.compile(r"^```.*?(?:^```|\Z)|`[^`\n]+`|^ {0,3}>[^\n]*", re.S | re.M)
_DEPENDS = re.compile(
    r"(?<!not )(?<!longer )\bdepends on[*_:]*+((?:(?:[\s,&*+-]|and\b|\[[ x]])*+#\d{1,9}\b)+)", re.I
)


def depends_on(body: str) -> list[int]:
    """Return the numbers that follow "Depends on". Code, quotations and hidden text do not count."""
    text = _CODE_OR_QUOTE.sub(".", as_shown(body))
    numbers = (int(number) for listed in _DEPENDS.findall(text) for number in re.findall(r"\d+", listed))
    return [number for number in dict.fromkeys(numbers) if number]


def find_circle(number: int, dependencies: Dependencies) -> list[int]:
    """Return a circle that the issue is in or waits on, such as [1, 2, 1], or [] if there is none."""
    return _walk([number], dependencies)[1]


def in_order(numbers: Sequence[int], dependencies: Dependencies) -> list[int]:
    """Return the issues, each after those that it depends on, and otherwise as given. They must hold no circle."""
    return [number for number in _walk(numbers, dependencies)[0] if number in numbers]


def _walk(numbers: Sequence[int], dependencies: Dependencies) -> tuple[list[int], list[int]]:
    """Search depth first, asking once about each issue. Return the issues as finished, and the first circle."""
    finished: dict[int, None] = {}
    path: list[int] = []
    pending = [iter(numbers)]
    while pending:
        number = next(pending[-1], None)
        if number is None:
            pending.pop()
            if path:
                finished[path.pop()] = None
        elif number in path:
            return list(finished), [*path[path.index(number) :], number]
        elif number not in finished:
            path.append(number)
            pending.append(iter(dependencies(number)))
    return list(finished), []
