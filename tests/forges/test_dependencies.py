import random
from itertools import pairwise

import pytest

from orchestra.forges.dependencies import depends_on, find_circle, in_order


@pytest.mark.parametrize(
    ("body", "numbers"),
    [
        ("Depends on #3", [3]),
        ("Text.\r\n\r\n**Depends on:** #3, #4 and #5. See #6, as it depends on #3.", [3, 4, 5]),
        ("Depends on:\n- #3\n- [ ] #4\n\nLike #5", [3, 4]),
        ("It no longer depends on #3, and depends on other/repo#4 and the weather", []),
        ("`Depends on #1`\n> Depends on #2\n<!-- Depends on #3 -->\n```\nDepends on #4\n```", []),
        ("Depends on #0 and #12345678901234567890", []),
        ("Depends on" + " " * 100_000, []),
    ],
    ids=range(7),
)
def test_only_visible_numbers_of_this_repository_count(body, numbers):
    assert depends_on(body) == numbers


def test_every_graph_has_an_order_or_a_circle():
    rng, circles = random.Random(17), 0
    for _ in range(300):
        graph = {n: rng.sample(range(1, 7), rng.choice([0, 0, 0, 1, 2])) for n in range(1, 7)}
        if circle := next(filter(None, (find_circle(n, graph.get) for n in graph)), None):
            circles += 1
            assert circle[0] == circle[-1] and all(b in graph[a] for a, b in pairwise(circle))
            continue
        order = in_order(rng.sample(list(graph), 6), graph.get)
        assert sorted(order) == list(graph)
        assert all(order.index(needed) < order.index(n) for n in graph for needed in graph[n])
    assert 30 < circles < 270
