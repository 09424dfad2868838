"""`orchestra demo`."""

import asyncio
import tempfile
from pathlib import Path

import click

from orchestra.cli.output import json_option, print_diff, say
from orchestra.core.home import orchestra_home


@click.command()
@click.option("--sandbox", metavar="KIND", help="docker, bubblewrap or host.  [default: docker, else host]")
@json_option
def demo(sandbox: str | None, as_json: bool) -> int:
    """Watch three agents fix a bug in a sample repository.

    The models' replies are scripted, so no key is needed. The tools, Git and the checks are real.
    """
    from orchestra.cli.foreground import run_in_foreground
    from orchestra.cli.records import print_replay_verdict
    from orchestra.cli.summary import print_outcome
    from orchestra.maintenance.demo import LABEL, set_up_demo
    from orchestra.report.gaps import gaps_of

    say(LABEL, err=True, color="cyan")
    folder = Path(tempfile.mkdtemp(prefix="orchestra-demo-"))
    prepared = set_up_demo(folder, orchestra_home(), sandbox, lambda text: say(text, err=True))
    run_state = run_in_foreground(prepared.request, prepared.extensions)
    if run_state.head and not as_json:
        say()
        print_diff(asyncio.run(_patch_of(run_state.spec.id)), gaps_of(run_state))
    print_outcome(run_state, as_json=as_json)
    divergence = prepared.divergence(run_state, orchestra_home()) if run_state.status.is_finished else None
    if not as_json:
        if run_state.status.is_finished:
            print_replay_verdict(divergence, "the script")
        say("\nFor a real run, in your own repository:", bold=True)
        say("  export ANTHROPIC_API_KEY=…   # or OPENAI_API_KEY, or GEMINI_API_KEY")
        say('  orchestra-run --goal "Fix the bug in …" --pr')
    return run_state.status.exit_code or int(divergence is not None)


async def _patch_of(run_id: str) -> bytes:
    from orchestra.runs.api import find

    return await (await find(run_id)).patch()
