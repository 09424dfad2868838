"""Follows each test of the base to what it has become: itself, a moved test or a renamed one."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from difflib import SequenceMatcher

from orchestra.proof.sources import Body, family, split

BodyOf = Callable[[str], Body | None]

MAX_CANDIDATES = 40
"""How many new tests one old test is compared with, so that the work stays linear."""
_LIKE_NAMES = 0.5


def successors(
    old: Collection[str], new: Collection[str], old_body: BodyOf, new_body: BodyOf, outdated: Collection[str]
) -> dict[str, str]:
    """Return the name that each remaining old test has now. `outdated` tests call something that is gone."""
    found = {name: name for name in old if name in new}

    def pair(old_key: Callable[[str], Hashable], new_key: Callable[[str], Hashable] | None = None) -> None:
        waiting: dict[Hashable, list[str]] = defaultdict(list)
        gone = sorted(name for name in old if name not in found)
        for name in sorted(set(new) - set(found.values()), reverse=True) if gone else ():
            waiting[(new_key or old_key)(name)].append(name)
        for name in gone:
            if (key := old_key(name)) is not None and waiting[key]:
                found[name] = waiting[key].pop()

    def by_source(body_of: BodyOf, key: Callable[[Body], Hashable]) -> Callable[[str], Hashable]:
        return lambda name: (key(body), name[len(family(name)) :]) if (body := body_of(name)) else None

    pair(lambda name: split(name)[1])
    pair(by_source(old_body, _tokens), by_source(new_body, _tokens))
    # pytest numbers the cases that it cannot name, so one new case renumbers those after it.
    pair(lambda name: re.sub(r"(?<=[A-Za-z_])\d+(?=[]-])", "", split(name)[1]))
    # A case's name often holds its values, and so changes with them.
    pair(lambda name: split(family(name))[1])
    old_values = by_source(old_body, _values)
    pair(lambda name: old_values(name) if name in outdated else None, by_source(new_body, _values))
    # With no source to read, as for a doctest, a newcomer in the same file has to do.
    pair(*(_group_if_unread(body_of) for body_of in (old_body, new_body)))
    gone = sorted(name for name in old if name not in found)
    return found | _rewritten(gone, sorted(set(new) - set(old)), old_body, new_body, outdated)


def _tokens(body: Body) -> Hashable:
    return body.tokens


def _values(body: Body) -> Hashable:
    return len(body.tokens), body.literals


def _group_if_unread(body_of: BodyOf) -> Callable[[str], Hashable]:
    return lambda name: None if body_of(name) else split(name)[0]


def _rewritten(
    gone: Iterable[str], added: Iterable[str], old_body: BodyOf, new_body: BodyOf, outdated: Collection[str]
) -> dict[str, str]:
    """Match the tests that were both renamed and edited, or joined. Several may become one."""
    by_feature: dict[str, list[tuple[str, Body]]] = defaultdict(list)
    gone = list(gone)
    families = {family(name): name for name in added} if gone else {}
    for name in families.values():
        if body := new_body(name):
            for feature in {*body.calls, *body.literals, split(name)[0]}:
                by_feature[feature].append((name, body))
    found = {}
    for name in gone:
        # A family that is still there has lost a case, and that is no rename.
        if family(name) not in families and (body := old_body(name)):
            features = sorted(
                {*body.calls, *body.literals, split(name)[0]}, key=lambda f: (len(by_feature[f]), f)
            )
            candidates = [
                candidate for feature in features for candidate in by_feature[feature][:MAX_CANDIDATES]
            ]
            for other, other_body in candidates[:MAX_CANDIDATES]:
                same_subject = name in outdated or body.calls <= other_body.calls
                if other_body.covers(body) or (same_subject and _likeness(name, other) >= _LIKE_NAMES):
                    found[name] = other
                    break
    return found


def _likeness(*names: str) -> float:
    one, other = (re.sub(r"^test_?", "", split(family(name))[1].lower()) for name in names)
    return SequenceMatcher(None, one, other).ratio()
