"""Claude through the Claude Code program, with its login or token."""

from orchestra.core.model import Endpoint, Model
from orchestra.models.provider import Provider


def _create(endpoint: Endpoint) -> Model:
    from orchestra.models.adapters import claude_code

    return claude_code.create(endpoint)


PROVIDER = Provider(
    name="claude-code",
    create=_create,
    default_model="claude-sonnet-5-5",
    key_variables=("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_TOKEN"),
    url_variable="ANTHROPIC_BASE_URL",
    extra_module="claude_agent_sdk",
    priced_as="anthropic",
    telemetry_name="anthropic",
)
