"""Finds out what became of work that has no pull request: whether it was merged, squashed or deleted."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import Literal

from orchestra.core.errors import OrchestraError
from orchestra.core.home import OrchestraHome
from orchestra.repo.git import Git
from orchestra.repo.repository import Repository
from orchestra.tasks.list_cache import ListCache
from orchestra.tasks.run_facts import RunFacts

SQUASH_SEARCH = 300
"""A squash is looked for among this many of the base branch's newest commits, for as many branches."""
Fate = Literal["merged", "deleted"]


def fates_of(home: OrchestraHome, root: str, work: Sequence[RunFacts]) -> dict[str, Fate]:
    """Return the fate of each run's work by its head, leaving out what is still open. `work` is oldest first."""
    if not work:
        return {}
    cache = ListCache(home, root, "merges")
    known = cache.load()
    merged = set(known.get("merged", ())) & {facts.head for facts in work}
    try:
        repository = Repository.open(root, home)
        refs = repository.refs("refs/heads/", "refs/remotes/origin/")
        asked = ascii([refs, repository.head, [facts.head for facts in work]])
        if (digest := hashlib.sha256(asked.encode()).hexdigest()) != known.get("digest"):
            merged |= _merged(repository, refs, [facts for facts in work if facts.head not in merged])
            cache.save({"digest": digest, "merged": sorted(merged)})
    except (OrchestraError, OSError):
        return dict.fromkeys(merged, "merged")
    deleted: dict[str, Fate] = {
        facts.head: "deleted" for facts in work if f"refs/heads/{facts.branch}" not in refs
    }
    return deleted | dict.fromkeys(merged, "merged")


def _merged(repository: Repository, refs: dict[str, str], work: Sequence[RunFacts]) -> set[str]:
    """Return the heads of the work that its base branch holds."""
    tips = {facts: refs.get(f"refs/heads/{facts.branch}", facts.head) for facts in work}
    present = _present(repository.git, {*tips.values(), *(facts.base for facts in work)})
    by_targets: dict[tuple[str, ...], list[RunFacts]] = {}
    for facts in work:
        if tips[facts] in present and (targets := _targets(repository, refs, facts)):
            by_targets.setdefault(targets, []).append(facts)
    merged = set()
    for targets, group in by_targets.items():
        wanted = [*(tips[facts] for facts in group), *(f"^{target}" for target in targets)]
        ahead = set(repository.git("rev-list", "--stdin", stdin=_lines(wanted)).text.split())
        changes = [(tips[each], each.base) for each in group if tips[each] in ahead and each.base in present]
        ahead -= _squashed(repository.git, targets, changes[-SQUASH_SEARCH:])
        merged |= {facts.head for facts in group if tips[facts] not in ahead}
    return merged


def _targets(repository: Repository, refs: dict[str, str], facts: RunFacts) -> tuple[str, ...]:
    """Return the tips of the branches into which the work would be merged."""
    names = (f"refs/heads/{facts.base_branch}", f"refs/remotes/origin/{facts.base_branch}")
    found = [refs[name] for name in names if facts.base_branch and name in refs]
    head = repository.head
    # Checking a run's branch out, to try it, is no merge.
    is_on_a_base = head.branch not in (None, facts.branch) and not str(head.branch).startswith("orchestra/")
    if head.commit and is_on_a_base and (not found or str(facts.base_branch).startswith("orchestra/")):
        found.append(head.commit)
    return tuple(dict.fromkeys(found))


def _present(git: Git, commits: Iterable[str]) -> set[str]:
    # A fetched record could name anything, and only an id is safe to pass to Git.
    ids = (commit for commit in commits if re.fullmatch(r"[0-9a-f]{40,64}", commit))
    found = git("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=_lines(ids)).text
    return {line.split()[0] for line in found.splitlines() if line.endswith(" commit")}


def _squashed(git: Git, targets: Sequence[str], changes: Sequence[tuple[str, str]]) -> set[str]:
    """Return the tips whose whole change, given as a tip and its base, is one commit of the targets."""
    if not changes:
        return set()
    oldest_base = changes[0][1]
    options = ("--no-merges", f"--max-count={SQUASH_SEARCH}", "--format=%B")
    log = git("rev-list", *options, *targets, f"^{oldest_base}", "--").text
    if not log:
        return set()
    # The message that `git merge --squash` writes names each commit, also where a conflict changed the lines.
    named = set(re.findall(r"^Squashed commit of the following:\n\ncommit (\w+)$", log, re.M))
    commits = git("rev-list", *options[:2], *targets, f"^{oldest_base}", "--").text.split()
    landed = set(_patch_ids(git, commits).values())
    own = _patch_ids(git, [f"{tip} {base}" for tip, base in changes])
    return {tip for tip, _ in changes if tip in named or own.get(tip) in landed}


def _patch_ids(git: Git, commits: Iterable[str]) -> dict[str, str]:
    """Return an id for each commit's change. It ignores line numbers and the lines around, which may differ."""
    options = ("--stdin", "-r", "-p", "-U0", "--full-index", "--no-ext-diff", "--no-textconv")
    patches = git("diff-tree", *options, stdin=_lines(commits)).data
    pairs = map(str.split, git("patch-id", "--stable", stdin=patches).text.splitlines())
    return {commit: patch_id for patch_id, commit in pairs}


def _lines(texts: Iterable[str]) -> bytes:
    return "".join(f"{text}\n" for text in texts).encode()
