"""Posts a review's findings on a pull request."""

from collections.abc import Sequence
from dataclasses import replace

from orchestra.forges import sanitise
from orchestra.forges.diffs import shown_lines
from orchestra.forges.forge import Forge, LineComment

MAX_LINE_COMMENTS = 50


def publish_review(
    forge: Forge, number: int, commit: str, summary: str, findings: Sequence[LineComment]
) -> int:
    """Sanitise and post a review of `commit`, and return how many findings became line comments.

    One comment outside the diff makes a forge refuse the whole review, so such findings go in its body.
    """
    # Once the head has moved, the line numbers belong to another diff.
    patches = forge.patches(number) if forge.pull_request(number).head_sha == commit else {}
    shown = {path: shown_lines(patch) for path, patch in patches.items()}
    on_lines: list[LineComment] = []
    parts = [sanitise.markdown(summary)]
    for finding in findings:
        text = sanitise.markdown(finding.body)
        if finding.line in shown.get(finding.path, {}) and len(on_lines) < MAX_LINE_COMMENTS:
            on_lines.append(replace(finding, body=text))
        else:
            place = f"{finding.path}:{finding.line}" if finding.line else finding.path
            parts += ["#### " + sanitise.table_cell(f"`{place}`"), text]
    forge.post_review(number, commit, "\n\n".join(parts), on_lines)
    return len(on_lines)
