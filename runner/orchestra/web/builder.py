"""Editing a repository's agents, workflows and suites."""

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
from orchestra.web.app_state import AppState, Form, fill, not_found, posted, query, render, site_of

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


class Choice(Form):
    repo: str | None = None
    kind: Kind = "agent"
    id: str = ""


class DefinitionForm(Form):
    repo: str
    kind: Kind
    id: str
    text: str
    version: str = ""
    """That of the file as it was read. Empty where there must be no such file yet."""


@dataclass(frozen=True)
class File:
    kind: Kind
    id: str
    path: str | None
    text: str

    @property
    def version(self) -> str:
        """Anything outside .orchestra/ is saved as a copy there."""
        return definitions.version_of(self.text) if (self.path or "").startswith(".orchestra/") else ""


@dataclass
class Validation:
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    graph: Node | None = None
    suite: Suite | None = None


def show(request: Request) -> Response:
    site, choice = site_of(request), query(request, Choice)
    repository = site.repository(choice.repo)
    files = [
        *(
            File(d.kind, d.id, d.path, d.text)
            for d in definitions.list_definitions(repository.working_files())
        ),
        *(File("suite", each.id, each.path, each.text) for each in list_suites(repository.root)),
    ]
    file = next((each for each in files if (each.kind, each.id) == (choice.kind, choice.id)), None)
    if choice.id and not file:
        raise not_found(f"No {choice.kind} is called `{choice.id}`.")
    file = file or File(choice.kind, "", None, _STARTERS[choice.kind])
    # Another tool's Markdown is shown as it is. It would not be YAML in a copy.
    is_foreign = (file.path or "").lower().endswith(".md")
    checked = None if is_foreign else _check(site, repository, file.kind, file.id, file.text)
    values = {"repo": str(repository.root), "repositories": site.repositories()}
    return render(request, "builder.html", files=files, file=file, checked=checked, **values)


async def check(request: Request) -> Response:
    site, draft = site_of(request), await posted(request, DefinitionForm)
    checked = await asyncio.to_thread(
        lambda: _check(site, site.repository(draft.repo), draft.kind, draft.id, draft.text)
    )
    own = [each.line for each in checked.problems if f"/{draft.kind}s/{draft.id or 'new'}." in each.file]
    return JSONResponse({"html": fill("pieces/checked.html", checked=checked), "lines": own})


async def save(request: Request) -> Response:
    site, draft = site_of(request), await posted(request, DefinitionForm)

    def write() -> str:
        repository = site.repository(draft.repo)
        if not draft.id:
            raise UsageError(f"Give the {draft.kind} an id.")
        if problems := _check(site, repository, draft.kind, draft.id, draft.text).problems:
            raise UsageError("Nothing was saved.", *problems)
        root = working_root(repository.root)
        return definitions.write_definition(root, draft.kind, draft.id, draft.text, replacing=draft.version)

    path = await asyncio.to_thread(write)
    return JSONResponse({"path": path, "version": definitions.version_of(draft.text)})


def _check(site: AppState, repository: Repository, kind: Kind, id: str, text: str) -> Validation:
    checked, files, id = Validation(), repository.working_files(), id or "new"
    try:
        if kind == "suite":
            checked.suite = parse_suite(text, f".orchestra/suites/{id}.yaml")
            target = checked.suite.target
            loaded = load_team(
                files,
                flags={},
                config=None,
                home=site.home,
                agent=target.agent_id,
                workflow=target.workflow_id,
            )
        else:
            loaded = definitions.validate_definition(files, kind, id, text, home=site.home)
    except UsageError as error:
        # A suite may be written before the agent that it tests.
        checked.problems, checked.warnings = ([], [str(error)]) if checked.suite else (error.problems, [])
        return checked
    risks = trust.untrusted(site.home, repository.git_dir, loaded.risks)
    checked.warnings = [
        *loaded.warnings,
        *(f"{each.description} It needs `orchestra trust`." for each in risks),
    ]
    checked.graph = graph_of(loaded.team.model_dump(mode="json"))
    return checked


ROUTES = [
    Route("/builder", show),
    Route("/builder/check", check, methods=["POST"]),
    Route("/builder/save", save, methods=["POST"]),
]
