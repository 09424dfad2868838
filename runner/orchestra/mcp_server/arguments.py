"""Argument types that several tools share, and the annotations that tell a client what a tool may do."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Annotated, Any

from mcp.types import ToolAnnotations
from pydantic import AfterValidator, Base64Bytes, BaseModel, ConfigDict, Field

from orchestra.config.model_choice import plugin_providers, provider_of
from orchestra.config.schema import Agent
from orchestra.core.errors import UsageError
from orchestra.core.media import Attachment

READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
REPLACES = ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False)
SPENDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=True)


def _without_trust(name: str) -> str:
    """Refuse a model that a client must not choose.

    Arguments are passed on like flags, which are trusted as the user's own. A client's are not trusted.
    """
    for _, provider in plugin_providers(Agent(id="client", model=name)):
        raise ValueError(
            f"`{provider}` is a plug-in, and a client cannot have code loaded on the host."
            " The user can set it in their config.yaml, or trust an agent that names it."
        )
    if provider_of(None, name) == "manual":
        raise ValueError("The `manual` model is played at a terminal, so a client cannot use it.")
    return name


ModelName = Annotated[str, Field(min_length=1, max_length=300), AfterValidator(_without_trust)]
Model = Annotated[
    ModelName | None,
    Field(description="provider/name, or a provider for its default model. See list_available_models."),
]
JudgeModel = Annotated[ModelName | None, Field(description="The model that scores by a `judge` rubric.")]
Account = Annotated[str | None, Field(description="The user's account whose key and limits to use.")]
Budget = Annotated[
    float | None, Field(ge=0, allow_inf_nan=False, description="The most to spend, in US dollars.")
]
System = Annotated[str, Field(max_length=200_000, description="The system prompt.")]
NewId = Annotated[
    str, Field(description="Letters, digits, dots, hyphens and underscores. It names the file.")
]
Overwrite = Annotated[bool, Field(description="Replace the whole file, if there is one with this id.")]
State = Annotated[dict[str, Any] | None, Field(description="Values for the {placeholders} in instructions.")]


class File(BaseModel):
    """A file, given by its content: either `text` or `base64`. A client cannot have the host read a path."""

    model_config = ConfigDict(extra="forbid")

    name: Annotated[str, Field(max_length=300)]
    text: str | None = None
    base64: Base64Bytes | None = None

    def attachment(self) -> Attachment:
        if (self.text is None) == (self.base64 is None):
            raise UsageError("Each attached file needs either `text` or `base64`.")
        return Attachment(self.name, self.base64 or (self.text or "").encode(errors="replace"))


Attach = Annotated[list[File] | None, Field(description="Pictures, PDFs, logs or other files for the team.")]


def given(**values: Any) -> dict[str, Any]:
    """Return the keyword arguments that are not None."""
    return {name: value for name, value in values.items() if value is not None}


def with_settings(keys: dict[str, Any], settings: dict[str, Any] | None) -> dict[str, Any]:
    """Merge a tool's own arguments with its `settings` argument, and refuse a conflict."""
    for key, value in (settings or {}).items():
        if keys.get(key, value) != value:
            raise UsageError(f"`{key}` is given twice, with different values. Keep one.")
    return keys | (settings or {})


def move_into_settings(arguments: dict[str, Any], known: Collection[str]) -> dict[str, Any]:
    """Move the arguments that are not `known` into `settings`, where the file's own schema checks them."""
    others = given(**{key: value for key, value in arguments.items() if key not in known})
    settings = arguments.get("settings") or {}
    if isinstance(settings, str):
        # Some clients send every object as JSON text.
        with suppress(ValueError, RecursionError):
            settings = json.loads(settings)
    own = {key: value for key, value in arguments.items() if key in known}
    return own | {"settings": with_settings(others, settings) if isinstance(settings, dict) else settings}
