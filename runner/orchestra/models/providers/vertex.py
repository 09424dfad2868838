"""Claude and Gemini on Google Cloud's Vertex AI."""

from orchestra.core.model import Endpoint, Model
from orchestra.models.provider import Provider


def _create(endpoint: Endpoint) -> Model:
    from orchestra.models.adapters import anthropic, gemini

    return anthropic.create(endpoint) if endpoint.name.startswith("claude") else gemini.create(endpoint)


PROVIDER = Provider(
    name="vertex",
    create=_create,
    cloud_variables=("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"),
    priced_as="google",
    telemetry_name="gcp.vertex_ai",
)
