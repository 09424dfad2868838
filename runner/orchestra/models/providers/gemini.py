"""Google's Gemini API."""

from orchestra.core.model import Endpoint, Model
from orchestra.models.provider import Provider


def _create(endpoint: Endpoint) -> Model:
    from orchestra.models.adapters import gemini

    return gemini.create(endpoint)


PROVIDER = Provider(
    name="gemini",
    create=_create,
    aliases=("google",),
    default_model="gemini-4-neon",
    model_family="gemini",
    key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    needs_key=True,
    url_variable="GOOGLE_GEMINI_BASE_URL",
    priced_as="google",
    telemetry_name="gcp.gemini",
)
