"""A person at the terminal, who plays the model."""

from orchestra.core.model import Endpoint, Model
from orchestra.models.provider import Provider


def _create(endpoint: Endpoint) -> Model:
    from orchestra.models.adapters.manual import ManualModel

    return ManualModel()


PROVIDER = Provider(name="manual", create=_create, default_model="you", is_free=lambda endpoint: True)
