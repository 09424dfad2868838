"""The schema of all settings.

A run stores its resolved `Team`, so every field must survive a trip through JSON.
"""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Discriminator, Field, Tag

from orchestra.config.embedded import Accounts, Prices, Services
from orchestra.config.sections import (
    Acp,
    Ci,
    DocumentSettings,
    ForgeSettings,
    McpServer,
    Notify,
    Preview,
    PullRequestSettings,
    Temporal,
)
from orchestra.config.values import (
    Amount,
    Bytes,
    Commands,
    Count,
    Folded,
    Fraction,
    Id,
    Key,
    Keyword,
    Names,
    Network,
    OutputSchema,
    Packages,
    Positive,
    Seconds,
    Settings,
    SwitchOrName,
    Text,
    Variables,
    Word,
)
from orchestra.core.proof import DEFAULT_PROTECTED

TOPOLOGIES = (
    "hierarchical",
    "sequential",
    "parallel",
    "loop",
    "router",
    "mesh",
    "vote",
    "consensus",
    "round_robin",
    "debate",
)
STRATEGIES = ("keyword", "embedding", "llm")
DEFAULT_BUDGET = 10.0
USER_ONLY = ("notify", "max_concurrent_runs", "retention", "temporal")


def _topology(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    spelling = value.strip().lower().replace("-", "_")
    return "mesh" if spelling == "peer_to_peer" else spelling if spelling in TOPOLOGIES else value


class ModelSettings(Settings):
    """The settings that choose and tune a model. On a team, they are the defaults of its agents."""

    provider: Keyword | None = Field(
        default=None, description="The provider, where `model` does not name it."
    )
    model: Word | None = Field(default=None, description="The model, as provider/name.")
    fallback: Names | None = Field(default=None, description="Models to move to when this one cannot go on.")
    account_id: Id | None = Field(default=None, description="The account whose key and limits to use.")
    api: Annotated[Literal["responses", "chat"], Folded] | None = Field(
        default=None, description="Which of OpenAI's APIs to call."
    )
    context_window: Positive | None = Field(default=None, description="Tokens. By default, the model's own.")
    temperature: Annotated[Amount, Field(le=2)] | None = Field(
        default=None, description="How freely it samples."
    )
    reasoning_effort: Keyword | None = Field(
        default=None, description="How hard it thinks, such as low or high."
    )
    max_output_tokens: Positive | None = Field(default=None, description="The longest reply, in tokens.")
    provider_options: dict[str, Any] = Field(default={}, description="Passed to the provider as they are.")


class Step(Settings):
    """What an agent and a group have in common."""

    name: Text = Field(default="", description="A name for people.")
    role: Text = Field(default="", description="What it is for. Supervisors and routers choose by this.")
    keywords: Names = Field(default=(), description="Words that make a keyword router choose it.")
    max_budget: Amount | None = Field(default=None, description="US dollars that it may spend.")
    output_key: Key | None = Field(default=None, description="The key of shared state that takes its answer.")
    on_error: Annotated[Literal["fail", "continue"], Folded] = Field(
        default="fail", description="Whether the workflow goes on when this step fails."
    )
    options: dict[str, Any] = Field(
        default={}, description="Settings for a custom topology, router or agent."
    )


class Agent(ModelSettings, Step):
    """One agent. Once resolved, it holds all its own model settings, and `tools` holds no groups."""

    id: Id = Field(description="The name by which others call it.")
    instruction: Text = Field(
        default="", description="What is particular to its role. {key} is filled from state."
    )
    tools: Names | None = Field(
        default=None, description="Tools and tool groups. By default, the workspace tools."
    )
    max_steps: Positive | None = Field(default=None, description="Model calls that it may make.")
    output_schema: OutputSchema | None = Field(
        default=None, description="A JSON Schema that its answer must fit."
    )
    kind: Word | None = Field(
        default=None, description="The entry point of an agent that is code, not a model."
    )
    engine: Keyword | None = Field(
        default=None, description="The program that does its work: claude-code, codex, acp or an entry point."
    )
    acp: Acp | None = Field(
        default=None, description="For `engine: acp`: the program, and how to install it."
    )
    team: "Group | None" = Field(default=None, description="A team of its own, which it supervises.")

    @property
    def title(self) -> str:
        """Its id, and its engine if it has one."""
        return f"{self.id} ({self.engine})" if self.engine else self.id


def is_group(member: Any) -> bool:
    """Return whether a member, validated or not, is a group rather than an agent."""
    if isinstance(member, dict):
        return any(key in member for key in ("agents", "topology", "type"))
    return isinstance(member, Group)


AGENT_TAG, GROUP_TAG = "<agent>", "<group>"
Member = Annotated[
    Annotated[Agent, Tag(AGENT_TAG)] | Annotated["Group", Tag(GROUP_TAG)],
    Discriminator(lambda member: GROUP_TAG if is_group(member) else AGENT_TAG),
]


class Group(Step):
    """Agents, or other groups, and the way that work moves among them."""

    id: Id = Field(default="team", description="The name by which others call it.")
    topology: Annotated[Word, BeforeValidator(_topology)] = Field(
        default="hierarchical",
        validation_alias=AliasChoices("topology", "type"),
        description=f"One of {', '.join(TOPOLOGIES)}, or a custom one's entry point.",
    )
    agents: list[Member] = Field(default=[], description="Its agents and nested groups, in order.")
    supervisor: Id | None = Field(default=None, description="The agent in charge. By default, the first.")
    state: dict[str, Any] = Field(default={}, description="Shared state to start with.")
    max_routing_loops: Count = Field(default=20, description="Rounds of delegation, or handoffs.")
    strategy: Word | None = Field(
        default=None, description="router: keyword, embedding, llm or a custom one's entry point."
    )
    default: Id | None = Field(default=None, description="router: who answers on no match or low confidence.")
    min_confidence: Fraction | None = Field(
        default=None, description="router: below this, `default` answers."
    )
    router_model: Word | None = Field(default=None, description="router: the model that chooses.")
    embedding_model: Word | None = Field(default=None, description="router: the model that embeds.")
    until: Annotated[Literal["exit_loop", "checks", "judge"], Folded] | None = Field(
        default=None, description="loop: what ends it. By default its `judge` if it has one, else exit_loop."
    )
    judge: Id | None = Field(default=None, description="loop, debate: the agent that judges the work.")
    threshold: Fraction = Field(default=0.7, description="loop: the judge's score that ends it.")
    max_iterations: Positive = Field(default=5, description="loop: the most times round.")
    synthesizer: Id | None = Field(default=None, description="parallel: the agent that combines the answers.")
    quorum: Annotated[Amount, Field(gt=0)] | None = Field(
        default=None,
        description="consensus: how many must agree, or below 1 what share. By default, a majority.",
    )
    rounds: Positive = Field(default=1, description="debate: rounds of critique and revision.")

    def member(self, id: str) -> "Agent | Group":
        """Return the direct member with this id."""
        return {member.id: member for member in self.agents}[id]

    def all_agents(self) -> Iterator[Agent]:
        """Yield every agent at any depth, in order."""
        for member in self.agents:
            if isinstance(member, Agent):
                yield member
            if nested := member.team if isinstance(member, Agent) else member:
                yield from nested.all_agents()


class Team(ModelSettings, Group):
    """A team, and the settings of its run."""

    goal: Text | None = Field(default=None, description="What to do, unless the command line says.")
    engine: Keyword | None = Field(
        default=None, description="The engine of the agents that change files and name none."
    )
    acp: Acp | None = Field(default=None, description="The program of `engine: acp` agents that name none.")
    max_steps: Positive = Field(default=200, description="Model calls for the whole team.")
    max_budget: Amount | None = Field(
        default=None, description="US dollars for the whole run. By default, 10."
    )
    max_parallel: Positive = Field(default=8, description="Writers at work at once, each in its own sandbox.")
    max_repairs: Count = Field(
        default=2, description="Times that failed checks and other doubts go back to the team."
    )
    auto_review: SwitchOrName = Field(
        default=True,
        description="Whether a reviewer reads the change against the goal, or the model that does.",
    )
    timeout: Seconds = Field(
        default=7200, description="Active time for the whole run, such as 90, 30m or 2h."
    )
    ask_user: bool = Field(default=False, description="Whether agents may park the run to ask a question.")

    image: Word | None = Field(
        default=None, description="An image's name or a Dockerfile's path. Else detected."
    )
    packages: Packages = Field(default=(), description="System packages to add to the image.")
    setup: Commands | None = Field(
        default=None, description="Commands that install dependencies. Else detected."
    )
    checks: Commands | None = Field(default=None, description="Commands that must pass. Else detected.")
    formatters: dict[Word, Word] | None = Field(
        default=None, description="By glob, the command that formats the changed files. Else detected."
    )
    auto_setup: bool = Field(
        default=True, description="Whether an agent works out the setup and checks where the rules cannot."
    )
    check_timeout: Seconds = Field(default=1800, description="How long each check may take.")
    known_failures: Commands = Field(default=(), description="Tests that may go on failing.")
    services: Services = Field(
        default=(), description="Sidecars on the sandbox's loopback, such as postgres."
    )
    preview: Preview | None = Field(
        default=None, description="The app to take pictures of, before and after the change."
    )
    env: Variables = Field(
        default={}, description="The sandbox's variables. One with no value is the host's."
    )

    sandbox: Annotated[Literal["docker", "bubblewrap", "host"], Folded] | None = Field(
        default=None, description="Where commands run. By default, the first isolated one that works."
    )
    network: Network = Field(default="setup", description="none, setup, all, or a list of more hosts.")
    allow_private: Names = Field(
        default=(), description="Private hosts and addresses that sandboxes may reach."
    )
    memory: Bytes | None = Field(default=None, description="Each sandbox's memory, such as 4g.")
    cpus: Annotated[Amount, Field(gt=0)] | None = Field(
        default=None, description="Each sandbox's processors."
    )
    pids: Positive | None = Field(default=None, description="Each sandbox's processes and threads.")
    disk: Bytes | None = Field(default=None, description="Each sandbox's files, such as 50g.")
    protected: Commands = Field(
        default=DEFAULT_PROTECTED, description="Patterns of paths that may not change."
    )

    prices: Prices = Field(default={}, description="Dollars per million tokens, by model.")
    accounts: Accounts = Field(
        default=(), description="Provider accounts, which agents choose by `account_id`."
    )
    mcp_servers: dict[Id, McpServer] = Field(
        default={}, description="Servers for the <name>_mcp_client tools."
    )
    documents: DocumentSettings = Field(
        default_factory=DocumentSettings, description="What search_documents searches."
    )
    sign_off: bool = Field(default=False, description="End each commit with your Signed-off-by line.")
    pull_request: PullRequestSettings = Field(
        default_factory=PullRequestSettings, description="How to open one."
    )
    forge: ForgeSettings = Field(
        default_factory=ForgeSettings, description="The service that hosts the remote."
    )
    ci: Ci = Field(default_factory=Ci, description="Runs that an issue or pull request starts.")

    notify: Notify = Field(default_factory=Notify, description="Yours only: how to hear of a run.")
    max_concurrent_runs: Positive = Field(
        default=4, description="Yours only: background runs past this queue."
    )
    retention: Seconds = Field(
        default=30 * 86400, description="Yours only: how long gc keeps runs, such as 30d."
    )
    temporal: Temporal | None = Field(default=None, description="Yours only: where background runs are sent.")

    @property
    def budget(self) -> float:
        """The budget in force: `max_budget` if it was set, or else the default."""
        return DEFAULT_BUDGET if self.max_budget is None else self.max_budget
