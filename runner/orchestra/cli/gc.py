"""`orchestra gc`."""

import asyncio

import click

from orchestra.cli.output import json_option, print_json, say
from orchestra.core.home import orchestra_home
from orchestra.core.text import count, one_line


@click.command()
@click.option(
    "--older-than", metavar="T", help="The minimum age, such as 7d or 0.  [default: `retention`, 30d]"
)
@click.option(
    "--unpublished",
    is_flag=True,
    help="Also remove waiting runs, and those whose work is on no other branch.",
)
@click.option("--dry-run", "-n", is_flag=True, help="Only list what would be removed.")
@json_option
def gc(older_than: str | None, unpublished: bool, dry_run: bool, as_json: bool) -> None:
    """Remove old runs' journals, checkpoints and artifacts, and unused snapshots and caches.

    It never removes a branch or a live run.
    """
    from orchestra.maintenance.gc import collect, retention_of

    home = orchestra_home()
    retention = retention_of(older_than, home)
    done = asyncio.run(collect(home, retention, unpublished=unpublished, dry_run=dry_run))
    if as_json:
        print_json(done)
        return
    verb = "Would remove" if dry_run else "Removed"
    for run in done.removed:
        say(f"{verb} {run.id} ({run.status}): {one_line(run.goal, 60)}")
    for kept in done.kept:
        say(f"Kept {kept.id}: {kept.reason}")
    parts = [count(len(done.removed), "run"), count(len(done.snapshots), "snapshot")]
    parts += [count(len(done.engines), "cached engine")] if done.engines else []
    parts += [count(done.cached_checks, "cached check result")]
    parts += [] if dry_run else [count(len(done.sandboxes), "abandoned sandbox folder or container")]
    say(f"{verb} {', '.join(parts)}. Runs are kept for {retention / 86400:.3g} days.")
    if done.kept and not unpublished:
        say("--unpublished removes the kept ones too. Their branches stay.")
