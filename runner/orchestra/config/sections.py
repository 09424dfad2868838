"""The schemas of the settings that are small sections of their own, such as `forge` and `temporal`."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from orchestra.config.values import (
    Amount,
    Commands,
    Folded,
    HomePath,
    HomePaths,
    Names,
    Positive,
    Seconds,
    Settings,
    Text,
    Url,
    VariableName,
    Word,
    as_list,
    as_number,
    matching,
)
from orchestra.forges.registry import kind_names

MAX_SCREENS = 20
"""Pages in a preview, or steps in a walk-through."""
_PagePath = Annotated[str, matching(r"/[^\x00-\x1f]{0,2000}", "a path that starts with `/`, such as /cart")]
_Database = Annotated[str, matching(r"postgres(ql)?://\S*", "an address that starts with postgresql://")]

if TYPE_CHECKING:
    ForgeKindName = str
else:
    ForgeKindName = Literal[*kind_names()]


class McpServer(Settings):
    """An MCP server. It runs, or is reached, on the host. `${NAME}` in a value is the host's variable."""

    command: Word | None = Field(default=None, description="The program of a stdio server.")
    args: tuple[Text, ...] = Field(default=(), description="The program's arguments.")
    env: dict[VariableName, Text] = Field(default={}, description="The program's variables.")
    cwd: Word | None = Field(default=None, description="The folder in which the program starts.")
    url: Word | None = Field(default=None, description="The address of a streamable HTTP server.")
    headers: dict[str, Text] = Field(default={}, description="Headers for each HTTP request.")
    tools: Names | None = Field(default=None, description="Offer only these of its tools.")
    timeout: Seconds = Field(default=120, description="How long one call may take.")

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("Give it either a `command` or a `url`.")
        return self


class PullRequestSettings(Settings):
    """How pull requests are opened."""

    labels: Names = Field(default=(), description="Labels to add.")
    reviewers: Names = Field(default=(), description="People to ask for a review.")
    remote: Annotated[str, matching(r"\w[\w./-]*", "a Git remote's name, not its address")] = Field(
        default="origin", description="The Git remote to push to."
    )
    merge: Annotated[Literal["never", "when_approved"], Folded] = Field(
        default="never", description="Whether `orchestra watch` merges what is approved, green and verified."
    )


class ForgeSettings(Settings):
    """The service that hosts the Git remote."""

    kind: Annotated[ForgeKindName, Folded] | None = Field(
        default=None, description="What hosts the remote, where its address does not say."
    )
    api_url: Url | None = Field(default=None, description="The root of its API, which is sent your token.")


class RecurringGoal(Settings):
    """A goal that `orchestra watch` takes up again and again."""

    goal: Annotated[Word, Field(max_length=20_000)] = Field(description="What to do.")
    every: Annotated[Seconds, Field(ge=3600)] = Field(description="How often, such as 7d. At least 1h.")


class Ci(Settings):
    """The trigger and limits of runs that an issue or pull request starts."""

    label: Word = Field(default="orchestra", description="The issue label that starts a run.")
    max_runs: Positive = Field(default=10, description="Runs for one issue or pull request.")
    max_budget: Amount = Field(default=50, description="US dollars for one issue or pull request.")
    recurring: Annotated[tuple[RecurringGoal, ...], Field(max_length=50)] = Field(
        default=(), description="Goals for which `orchestra watch` opens an issue, again and again."
    )


class DocumentSettings(Settings):
    """What `search_documents` indexes, and where."""

    paths: Names = Field(
        default=(), description="Patterns of the files to index. By default, all prose files."
    )
    embedding_model: Word | None = Field(
        default=None, description="A provider's model. By default, a local one."
    )
    store: _Database | None = Field(
        default=None, description="A PostgreSQL database with pgvector. By default, a local file."
    )


class Preview(Settings):
    """The app whose pages the runner takes pictures of, before and after the change."""

    command: Word = Field(description="The command that serves the app. It runs in a sandbox.")
    port: Annotated[int, Field(ge=1, le=65535), BeforeValidator(as_number)] = Field(
        description="The port on which it listens."
    )
    paths: Annotated[
        tuple[_PagePath, ...],
        Field(min_length=1, max_length=MAX_SCREENS),
        BeforeValidator(as_list, json_schema_input_type=str | list[str]),
    ] = Field(default=("/",), description="The pages to open.")


class Notify(Settings):
    """How to tell the user that a run has ended or is waiting."""

    command: Word | None = Field(default=None, description="A shell command to run when a run ends or waits.")
    webhook: Url | None = Field(default=None, description="An address to post to when a run ends or waits.")


class Temporal(Settings):
    """The Temporal server that queues runs for a fleet of workers."""

    address: Annotated[
        str, matching(r"([\w.-]+|\[[\da-fA-F:]+]):\d{1,5}", "host:port, such as localhost:7233")
    ] = Field(description="The Temporal server, as host:port.")
    namespace: Word = Field(default="default", description="The Temporal namespace.")
    task_queue: Word = Field(default="orchestra", description="The queue that workers take runs from.")
    remote: Word = Field(default="origin", description="The Git remote through which code and records move.")
    push_interval: Seconds = Field(default=10, description="How often a worker pushes a run's new steps.")
    takeover_after: Annotated[Seconds, Field(ge=2, le=86400)] = Field(
        default=60, description="How long a worker may be silent before another takes its run."
    )


class Acp(Settings):
    """An agent that speaks the Agent Client Protocol. All of this acts only inside the sandbox."""

    command: Word = Field(description="The shell command that starts it.")
    install: Commands = Field(default=(), description="Commands that install it into the folder $PREFIX.")
    env: dict[VariableName, Text] = Field(default={}, description="Variables for its process alone.")
    files: dict[HomePath, Text] = Field(default={}, description="Files to write under the home folder.")
    state: HomePaths = Field(
        default=(), description="The paths under the home folder that hold its sessions."
    )
