"""Claude on Amazon Bedrock."""

from orchestra.core.model import Endpoint, Model
from orchestra.models.provider import Provider


def _create(endpoint: Endpoint) -> Model:
    from orchestra.models.adapters import anthropic

    return anthropic.create(endpoint)


PROVIDER = Provider(
    name="bedrock",
    create=_create,
    key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
    secret_variables=("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    cloud_variables=("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE"),
    extra_module="botocore",
    priced_as="aws",
    telemetry_name="aws.bedrock",
)
