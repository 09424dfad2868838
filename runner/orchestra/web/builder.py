"""The page that edits a repository's agents, workflows and suites."""

import asyncio
from dataclasses import dataclass, field
from typing import Literal

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from orchestra.config import definitions, trust
from orchestra.config.load import load_team
from orchestra.core.errors import Problem, UsageError
from orchestra.evals.parser import parse_suite
from orchestra.evals.schema import Suite
from orchestra.evals.suites import list_suites, working_root
from orchestra.repo.repository import Repository
from orchestra.report.html.graph import Node, graph_of
from orchestra.web.app_state import AppState, Form, app_state_of, fill, not_found, posted, query, render

Kind = Literal["agent", "workflow", "suite"]
_STARTERS = {
    "agent": "role: Reviews changes for mistakes\ntools: [workspace_file_router]\ninstruction: |\n  Say what to do.\n",
    "workflow": (
        "type: sequential\nagents:\n  - id: writer\n    role: Makes the change\n    output_key: change\n"
        "  - id: checker\n    role: Checks it\n    instruction: |\n      Check this: {change}\n"
    ),
    "suite": (
        "read_only: true\ntest_cases:\n  - name: Finds the tests\n    input:\n"
        "      prompt: How do I run the tests?\n    expected:\n      contains: [test]\n"
    ),
}


class DefinitionChoice(Form):
    """The query string that chooses the file to edit."""

    repo: str | None = None
    kind: Kind = "agent"
    id: str = ""


class DefinitionForm(Form):
    """An edited file, sent to be checked or saved."""

    repo: str
    kind: Kind
    id: str
    text: str
    version: str = ""
    """The version of the file that was edited. Empty for a new file, which must not exist yet."""


@dataclass(frozen=True)
class DefinitionFile:
    """The file of an agent, workflow or suite. A built-in or new one has no path."""

    kind: Kind
    id: str
    path: str | None
    text: str

    @property
    def version(self) -> str:
        """The version to replace on saving. Empty for a file outside .orchestra/, which is saved as a copy
        there.
        """
        return definitions.version_of(self.text) if (self.path or "").startswith(".orchestra/") else ""


@dataclass
class Validation:
    """The problems in an edited file, and the preview of it."""

    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    graph: Node | None = None
    suite: Suite | None = None


def show(request: Request) -> Response:
    """Render the editor."""
    state, choice = app_state_of(request), query(request, DefinitionChoice)
    repository = state.repository(choice.repo)
    files = [
        *(
            DefinitionFile(definition.kind, definition.id, definition.path, definition.text)
            for definition in definitions.list_definitions(repository.working_files())
        ),
        *(
            DefinitionFile("suite", suite.id, suite.path, suite.text)
            for suite in list_suites(repository.root)
        ),
    ]
    file = next(
        (candidate for candidate in files if (candidate.kind, candidate.id) == (choice.kind, choice.id)), None
    )
    if choice.id and not file:
        raise not_found(f"No {choice.kind} is called `{choice.id}`.")
    file = file or DefinitionFile(choice.kind, "", None, _STARTERS[choice.kind])
    # Another tool's Markdown is shown as it is. A copy of it would not be valid YAML.
    is_foreign = (file.path or "").lower().endswith(".md")
    checked = None if is_foreign else _check(state, repository, file.kind, file.id, file.text)
    values = {"repo": str(repository.root), "repositories": state.repositories()}
    return render(request, "builder.html", files=files, file=file, checked=checked, **values)


async def check(request: Request) -> Response:
    """Validate the edited text, and answer with the preview and the lines that have problems."""
    state, form = app_state_of(request), await posted(request, DefinitionForm)
    checked = await asyncio.to_thread(
        lambda: _check(state, state.repository(form.repo), form.kind, form.id, form.text)
    )
    own = [
        problem.line for problem in checked.problems if f"/{form.kind}s/{form.id or 'new'}." in problem.file
    ]
    return JSONResponse({"html": fill("pieces/checked.html", checked=checked), "lines": own})


async def save(request: Request) -> Response:
    """Validate the edited text, and write it if it has no problems."""
    state, form = app_state_of(request), await posted(request, DefinitionForm)

    def write() -> str:
        repository = state.repository(form.repo)
        if not form.id:
            raise UsageError(f"Give the {form.kind} an id.")
        if problems := _check(state, repository, form.kind, form.id, form.text).problems:
            raise UsageError("Nothing was saved.", *problems)
        root = working_root(repository.root)
        return definitions.write_definition(root, form.kind, form.id, form.text, replacing=form.version)

    path = await asyncio.to_thread(write)
    return JSONResponse({"path": path, "version": definitions.version_of(form.text)})


def _check(state: AppState, repository: Repository, kind: Kind, id: str, text: str) -> Validation:
    checked, files, id = Validation(), repository.working_files(), id or "new"
    try:
        if kind == "suite":
            checked.suite = parse_suite(text, f".orchestra/suites/{id}.yaml")
            target = checked.suite.target
            loaded = load_team(
                files,
                flags={},
                config=None,
                home=state.home,
                agent=target.agent_id,
                workflow=target.workflow_id,
            )
        else:
            loaded = definitions.validate_definition(files, kind, id, text, home=state.home)
    except UsageError as error:
        # A suite may be written before the agent that it tests.
        checked.problems, checked.warnings = ([], [str(error)]) if checked.suite else (error.problems, [])
        return checked
    risks = trust.untrusted(state.home, repository.git_dir, loaded.risks)
    checked.warnings = [
        *loaded.warnings,
        *(f"{risk.description} It needs `orchestra trust`." for risk in risks),
    ]
    checked.graph = graph_of(loaded.team.model_dump(mode="json"))
    return checked


ROUTES = [
    Route("/builder", show),
    Route("/builder/check", check, methods=["POST"]),
    Route("/builder/save", save, methods=["POST"]),
]
