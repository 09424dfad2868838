"""Pushing a run's branch and opening its pull request."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace

from orchestra.config.schema import Team
from orchestra.core.effects import Published
from orchestra.core.errors import RunFailed
from orchestra.core.home import OrchestraHome
from orchestra.core.locks import locked
from orchestra.core.notes import Publishing, PublishWarning
from orchestra.core.secrets import Redactor
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.core.text import count
from orchestra.forges import sanitise
from orchestra.forges.bodies import fit, is_marked
from orchestra.forges.decision import BRANCH_PREFIX
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import Forge, Proposal, PullRequest
from orchestra.forges.links import with_full_addresses
from orchestra.forges.pulls import ensure_pull_request, find_template
from orchestra.journal.journal import Journal
from orchestra.journal.store import Store
from orchestra.proof.feedback import listed
from orchestra.proof.secret_scan import hide_secrets
from orchestra.publish import local_work, push_checks, task_pull
from orchestra.publish.destination import destination_of
from orchestra.publish.screenshots import ScreenshotUploads
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.outgoing import commits_between
from orchestra.repo.submodules import use_listed_addresses
from orchestra.report.pull_request import linked_issue, pull_request_body
from orchestra.report.run_state import RunState
from orchestra.report.screenshot_text import PictureLinks
from orchestra.report.stored_files import StoredFiles
from orchestra.report.task_story import TaskStory, read_story, story_after
from orchestra.report.verdict import headline

_DRAFT_PREFIX = re.compile(r"^(?:(?:\[(?:Draft|WIP)]|\(Draft\)|Draft:|WIP:) *)+", re.I)
_NO_CI = (
    "These commits were pushed with the workflow's own token, so they start no CI by themselves. Approve the"
    " waiting runs, or close and reopen the pull request. For CI every time, give the action an App or"
    " personal token as `github-token`."
)


class Publisher:
    """Publishes one run's commits. Publishing the same commit again is safe."""

    def __init__(
        self, journal: Journal, checkpoints: CheckpointRepo, team: Team, redact: Redactor, home: OrchestraHome
    ) -> None:
        self._home = home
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
            if forge:
                with self._issue_lock(forge):
                    runs = self._runs_of_task(status)
                    existing = self._only_pull(forge, runs)
                    base_branch = self._base_branch(forge, existing)
                    self._push(commit, base_branch, allow_protected, allow_local)
                    return Published(commit, self._propose(forge, base_branch, runs).url)
            self._push(commit, self._spec.base_branch, allow_protected, allow_local)
        except ForgeError as error:
            retry = f"The work is on `{self._spec.branch}`; `orchestra publish {self._spec.id}` tries again."
            raise RunFailed(f"{error} {retry}") from None
        remote = self._destination.remote
        self._warn(f"`{remote}` is on no forge that Orchestra knows: pushed, with no pull request.")
        return Published(commit, None)

    def _issue_lock(self, forge: Forge) -> AbstractContextManager[None]:
        if not self._spec.issue:
            return nullcontext()
        issue = f"{forge.server.web_url}/{forge.repository}#{self._spec.issue}"
        return locked(self._home.issue_locks / hashlib.sha256(issue.encode()).hexdigest()[:24])

    def _runs_of_task(self, status: Status) -> list[RunState]:
        """Return the task's stored runs, oldest first, and then this one with the status that it has earned."""
        spec = self._spec
        with Store(self._home) as store:
            related = task_pull.stored_runs(
                store,
                spec.repository,
                lambda other: other.branch == spec.branch or bool(spec.issue and other.issue == spec.issue),
            )
        # A run of the issue that came to nothing has a branch only in name, but it did cost money.
        others = [
            run for run in related if run.spec.branch == spec.branch or not (run.head or run.spec.start)
        ]
        own = RunState.of(self._journal.events)
        own.status, own.reason = status, "" if status.is_finished else own.reason
        return [*(run for run in others if run.spec.id != spec.id), own]

    def _only_pull(self, forge: Forge, runs: Sequence[RunState]) -> PullRequest | None:
        """Return the branch's open pull request. Raise `RunFailed` if opening one would make a second."""
        pull = task_pull.pull_of_task(forge, runs)
        if pull and not pull.is_open:
            ended = "was merged" if pull.merged else "is closed. To update it, reopen it"
            raise RunFailed(f"{pull.url} {ended}. A task gets no second pull request, so nothing was pushed.")
        if not pull and (other := self._other_pull_of_issue(forge)):
            raise self._second_pull(other)
        return pull

    def _other_pull_of_issue(self, forge: Forge) -> PullRequest | None:
        first = task_pull.open_pull_of_issue(forge, self._spec.issue) if self._spec.issue else None
        return first if first and first.head != self._spec.branch else None

    def _second_pull(self, first: PullRequest) -> RunFailed:
        return RunFailed(
            f"Issue {self._spec.issue} has a pull request already: {first.url}. This run's work stays on"
            f" `{self._spec.branch}`. To use it instead, close that one and run `orchestra publish {self._spec.id}`."
        )

    def _base_branch(self, forge: Forge, existing: PullRequest | None) -> str:
        """Return the branch to target. Once there is a pull request, only an update changes that."""
        spec = self._spec
        if existing and not (spec.is_update and not self._journal.of_kind(Published.kind)):
            return existing.base
        if spec.after_pull and not existing and (parent := forge.pull_request(spec.after_pull)).merged:
            return task_pull.merged_into(forge, parent)
        return spec.base_branch or forge.default_branch()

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
        return f"run `orchestra update {self._spec.id}`"

    def _propose(self, forge: Forge, base_branch: str, runs: Sequence[RunState]) -> PullRequest:
        """Open or update the pull request, and give the commit its verdict."""
        run_state, existing = runs[-1], forge.find_pull_request(self._spec.branch)
        told = read_story(existing.body) if existing else None
        if existing and told and self._is_superseded(run_state, told):
            return existing
        if forge.server.kind == "github" and forge.login() == "github-actions[bot]":
            self._warn(_NO_CI)
        self._journal.fence()
        if existing and existing.base != base_branch:
            forge.retarget(existing.number, base_branch)
        story = self._story(forge, base_branch, existing, told, runs)
        uploads = ScreenshotUploads(
            forge, self._journal, run_state, StoredFiles(self._spec, self._home).picture
        )
        proposal = self._proposal(forge, base_branch, existing, run_state, story, uploads.links(existing))
        pull = existing
        if proposal:
            published = ensure_pull_request(forge, proposal)
            pull = published.pull_request
            if published.created:
                self._yield_to_earlier_pull(forge, pull)
            for warning in published.warnings:
                self._warn(warning)
            # Gitea takes uploads only for a pull request that exists, and none may cost us the pull request.
            if is_marked(proposal.body) and uploads.upload(pull, self._warn):
                self._update_body(forge, pull, self._body(forge, run_state, story, uploads.links(pull)))
        assert pull
        try:
            verdict = self._hide(headline(run_state))
            forge.set_status(story.commit, passed=run_state.verified, description=verdict, url=pull.url)
        except ForgeError as error:
            self._warn(f"Could not set the verdict as the commit's status. {error}")
        return pull

    def _update_body(self, forge: Forge, pull: PullRequest, body: str) -> None:
        """Replace the body of a pull request that is otherwise as it should be, or warn."""
        # The client puts a draft's prefix back.
        title = _DRAFT_PREFIX.sub("", pull.title) if pull.draft else pull.title
        try:
            self._journal.fence()
            proposal = Proposal(pull.head, pull.base, title, fit(body, forge.body_limit), pull.draft)
            forge.update_pull_request(pull.number, proposal)
        except ForgeError as error:
            self._warn(f"Could not add the screenshots to the pull request. {error}")

    def _body(self, forge: Forge, run_state: RunState, story: TaskStory, links: PictureLinks) -> str:
        template = find_template(self._checkpoints.files(self._spec.base))
        warned = replace(run_state, warnings=RunState.of(self._journal.events).warnings)
        # Only a full address survives sanitising as a link, and an issue's screenshot may be the whole goal.
        story = replace(story, goal=with_full_addresses(story.goal, forge.upload_address))
        return self._hide(pull_request_body(warned, template, forge.body_limit, story, self._hide, links))

    def _is_superseded(self, run_state: RunState, told: TaskStory) -> bool:
        """Return whether the body has a verdict on a later commit than this run's."""
        head, checkpoints = run_state.head or "", self._checkpoints
        is_other = told.commit not in ("", head) and checkpoints.has(told.commit)
        return is_other and checkpoints.is_ancestor(head, told.commit)

    def _story(
        self,
        forge: Forge,
        base_branch: str,
        existing: PullRequest | None,
        told: TaskStory | None,
        runs: Sequence[RunState],
    ) -> TaskStory:
        spec, story = self._spec, story_after(told, runs[:-1], runs[-1])
        if told and (spec.id in told.run_ids or not spec.earlier):
            after = told.after
        elif spec.after_pull or existing or not base_branch.startswith(BRANCH_PREFIX):
            after = spec.after_pull
        else:
            # Its parent was published after this run began.
            after = parent.number if (parent := forge.find_pull_request(base_branch)) else None
        return replace(
            story, after=after, issue=story.issue or (linked_issue(existing.body) if existing else None)
        )

    def _proposal(
        self,
        forge: Forge,
        base_branch: str,
        existing: PullRequest | None,
        run_state: RunState,
        story: TaskStory,
        links: PictureLinks,
    ) -> Proposal | None:
        """Return what the pull request should be, or None to leave it. It is a draft unless the work is verified."""
        spec, settings = self._spec, self._team.pull_request
        draft = (
            not run_state.verified
            or run_state.status is not Status.SUCCEEDED
            or bool(run_state.proof and run_state.proof.flags)
        )
        subjects = (subject for run in story.runs for _, subject in run.commits)
        title = next(subjects, run_state.subject) if spec.earlier else run_state.subject
        title, body = self._hide(sanitise.title(title)), self._body(forge, run_state, story, links)
        proposal = Proposal(spec.branch, base_branch, title, body, draft, settings.labels, settings.reviewers)
        if existing is None:
            return proposal
        # A follow-up's subject names only its own commit, and a person may have chosen the title.
        proposal = replace(proposal, title=_DRAFT_PREFIX.sub("", existing.title))
        if is_marked(existing.body):
            return proposal
        if existing.draft or not draft:
            return None
        return replace(proposal, body=existing.body, labels=(), reviewers=())

    def _yield_to_earlier_pull(self, forge: Forge, pull: PullRequest) -> None:
        """Withdraw a new pull request if another machine opened one for the issue in the same moment."""
        if first := self._other_pull_of_issue(forge):
            # On GitLab, that number would be an issue's.
            if forge.server.kind == "gitlab":
                raise RunFailed(f"Another run opened {first.url} at the same moment. Close {pull.url}.")
            forge.close_issue(pull.number)
            raise self._second_pull(first)

    def _hide(self, text: str) -> str:
        return hide_secrets(text, self._redact)

    def _warn(self, text: str) -> None:
        self._journal.note(PublishWarning(self._hide(text)))
