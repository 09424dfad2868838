"""Pushing a run's branch and opening its pull request."""

import re
from contextlib import suppress
from dataclasses import replace

from orchestra.config.schema import Team
from orchestra.core.effects import Published
from orchestra.core.errors import RunFailed
from orchestra.core.notes import Publishing, PublishWarning
from orchestra.core.secrets import Redactor
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.core.text import count
from orchestra.forges.bodies import is_marked
from orchestra.forges.decision import BRANCH_PREFIX
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import Forge, Proposal
from orchestra.forges.pulls import ensure_pull_request, find_template
from orchestra.journal.journal import Journal
from orchestra.proof.feedback import listed
from orchestra.proof.secret_scan import hide_secrets
from orchestra.publish import local_work, push_checks
from orchestra.publish.destination import destination_of
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.outgoing import commits_between
from orchestra.repo.submodules import use_listed_addresses
from orchestra.report.pull_request import pull_request_body
from orchestra.report.run_state import RunState

_DRAFT_PREFIX = re.compile(r"^(?:(?:\[(?:Draft|WIP)]|\(Draft\)|Draft:|WIP:) *)+", re.I)
_NO_CI = (
    "These commits were pushed with the workflow's own token, so they start no CI by themselves. Approve the"
    " waiting runs, or close and reopen the pull request. For CI every time, give the action an App or"
    " personal token as `github-token`."
)


class Publisher:
    """Publishes one run's commits. Publishing the same commit again is safe."""

    def __init__(self, journal: Journal, checkpoints: CheckpointRepo, team: Team, redact: Redactor) -> None:
        self._journal = journal
        self._checkpoints = checkpoints
        self._team = team
        self._redact = redact
        self._spec = RunSpec.of(journal.events[0])
        use_listed_addresses(checkpoints.repository, checkpoints.base)
        self._destination = destination_of(checkpoints.repository, team)
        if self._destination.forge:
            redact.add(self._destination.forge.token)

    def publish(
        self, commit: str, status: Status, *, allow_protected: bool = False, allow_local: bool = False
    ) -> Published:
        """Push the commit, and open or update the pull request.

        `status` is what the run's work has earned, whether or not publishing succeeds.
        """
        # An earlier attempt's warnings are withdrawn, and given again only if they still hold.
        withdrawn = dict.fromkeys(warning.text for warning in self._journal.payloads(PublishWarning))
        self._journal.note(Publishing(commit, self._spec.branch, status, tuple(withdrawn)))
        self._journal.fence()
        forge = self._destination.forge
        try:
            base_branch = self._spec.base_branch or (forge.default_branch() if forge else None)
            if forge:
                self._refuse_to_reopen(forge, commit)
            self._push(commit, base_branch, allow_protected, allow_local)
            if forge and base_branch:
                return Published(commit, self._propose(forge, base_branch, status))
        except ForgeError as error:
            retry = f"The work is on `{self._spec.branch}`; `orchestra publish {self._spec.id}` tries again."
            raise RunFailed(f"{error} {retry}") from None
        remote = self._destination.remote
        self._warn(f"`{remote}` is on no forge that Orchestra knows: pushed, with no pull request.")
        return Published(commit, None)

    def _refuse_to_reopen(self, forge: Forge, commit: str) -> None:
        run_state = RunState.of(self._journal.events)
        if run_state.pr_url and run_state.pushed == commit and not forge.find_pull_request(self._spec.branch):
            raise RunFailed(
                f"{run_state.pr_url} has this work already, and is closed. To update it, reopen it."
            )

    def _push(self, commit: str, base_branch: str | None, allow_protected: bool, allow_local: bool) -> None:
        """Push the commit unless the remote has it. Refuse to overwrite commits or to publish anything
        unsafe.
        """
        spec, destination, checkpoints = self._spec, self._destination, self._checkpoints
        remote, tips = push_checks.fetch_remote_state(destination, spec.branch, base_branch)
        theirs, base = tips.get(spec.branch), tips.get(base_branch or "")
        if base:
            self._compare_with_base(commit, base, f"{destination.remote}/{base_branch}")
        if theirs and checkpoints.is_ancestor(commit, theirs):
            if theirs != commit:
                self._warn(f"Others have added to the branch since `{commit[:12]}`; the proof stops there.")
            return
        if theirs and not checkpoints.is_ancestor(theirs, commit):
            raise RunFailed(
                f"Someone else has pushed to `{spec.branch}`, and Orchestra never overwrites commits."
                f" To have the team build on theirs, {self._how_to_merge()}."
            )
        commits = commits_between(checkpoints.git, remote.target, commit)
        protected = () if allow_protected else self._team.protected
        push_checks.refuse_unsafe(checkpoints, commits, protected, self._redact, spec.id)
        if found := local_work.needing_consent(checkpoints.repository, spec, remote, commit):
            if not allow_local:
                command = (
                    f"orchestra publish {spec.id} --allow-local" + " --allow-protected" * allow_protected
                )
                raise push_checks.PushBlocked(
                    f"Nothing was pushed. {local_work.refusal(found, f'run `{command}`')}"
                )
            self._warn(local_work.consent(found))
        destination.push(commit, spec.branch)

    def _compare_with_base(self, commit: str, tip: str, name: str) -> None:
        """Warn if the run started ahead of the remote's base branch, or if that branch has moved on."""
        checkpoints = self._checkpoints
        if warning := push_checks.extra_commits_warning(checkpoints.git, self._spec.base, [tip], name):
            self._warn(warning)
        if checkpoints.is_ancestor(tip, commit):
            return
        behind = int(checkpoints.git("rev-list", "--count", tip, f"^{commit}").text)
        moved = f"`{name}` has moved on by {count(behind, 'commit')}, which the checks did not include."
        conflicts: tuple[str, ...] = ()
        # A shallow or partial clone may lack what a trial merge needs.
        with suppress(RunFailed):
            conflicts = checkpoints.merge(commit, tip).conflicts
        if conflicts:
            moved += f" It conflicts in {listed(conflicts)}."
        if conflicts and self._spec.branch.startswith(BRANCH_PREFIX):
            moved += f" To hand that to the team, {self._how_to_merge()}."
        self._warn(moved)

    def _how_to_merge(self) -> str:
        if self._spec.from_ci:
            return "start a comment on the pull request with `/orchestra`"
        return f"run `orchestra publish {self._spec.id} --merge`"

    def _propose(self, forge: Forge, base_branch: str, status: Status) -> str:
        """Open or update the pull request, and return its address. It is a draft unless the work is verified."""
        spec, settings = self._spec, self._team.pull_request
        if forge.server.kind == "github" and forge.login() == "github-actions[bot]":
            self._warn(_NO_CI)
        run_state = RunState.of(self._journal.events)
        run_state.status = status
        run_state.reason = "" if status.is_finished else run_state.reason
        draft = (
            not run_state.verified
            or status is not Status.SUCCEEDED
            or bool(run_state.proof and run_state.proof.flags)
        )
        body = pull_request_body(
            run_state, find_template(self._checkpoints.files(spec.base)), forge.body_limit
        )
        title, body = (hide_secrets(text, self._redact) for text in (run_state.subject, body))
        proposal = Proposal(spec.branch, base_branch, title, body, draft, settings.labels, settings.reviewers)
        if existing := forge.find_pull_request(spec.branch):
            # A follow-up's subject names only its own commit, and a person may have chosen the title.
            proposal = replace(proposal, title=_DRAFT_PREFIX.sub("", existing.title))
            if not is_marked(existing.body):
                if existing.draft or not draft:
                    return existing.url
                proposal = replace(proposal, body=existing.body, labels=(), reviewers=())
        self._journal.fence()
        published = ensure_pull_request(forge, proposal)
        for warning in published.warnings:
            self._warn(warning)
        return published.pull_request.url

    def _warn(self, text: str) -> None:
        self._journal.note(PublishWarning(hide_secrets(text, self._redact)))
