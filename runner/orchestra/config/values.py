"""The types of settings' values. Each accepts the ways that people write it, such as `30m`, `4g` or `$5`."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_SWITCH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_DURATION_PART = r"(\d+(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?) ?"
_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([kmgt])i?b?")
_HOST = re.compile(r"(\*\.)?[\w-]+(\.[\w-]+)*(:\d{1,5})?")


class Settings(BaseModel):
    """The base of every schema here: frozen, with no unknown keys, and with a blank value meaning the default."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


def matching(pattern: str, expected: str) -> AfterValidator:
    """Return a validator that requires `pattern`, and otherwise asks for `expected`."""

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"Write {expected}.")
        return value

    return AfterValidator(check)


def as_text(value: Any) -> Any:
    """Turn a number or boolean back into text, since YAML reads `true` and `8080` as other types."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def as_list(value: Any) -> Any:
    """Wrap a single value in a list."""
    return [value] if isinstance(value, str | int | float) else value


def _as_names(value: Any) -> Any:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def as_folded(value: Any) -> Any:
    """Strip text and put it in lower case."""
    return value.strip().lower() if isinstance(value, str) else value


def as_number(value: Any) -> Any:
    """Drop the `$` from an amount, and refuse a boolean."""
    if isinstance(value, bool):
        raise ValueError("Write a number.")
    return value.strip().removeprefix("$") if isinstance(value, str) else value


def _seconds(value: Any) -> Any:
    if not isinstance(value, str) or re.fullmatch(r"-?[\d.]+", value):
        return as_number(value)
    text = value.strip().lower()
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError("Write seconds, or a time such as 90s, 30m, 2h or 1h30m.")
    return sum(float(amount) * _SECONDS[unit[0]] for amount, unit in re.findall(_DURATION_PART, text))


def _bytes(value: Any) -> Any:
    if isinstance(value, str) and (match := _SIZE.fullmatch(value.strip().lower())):
        return int(float(match[1]) * 1024 ** ("kmgt".index(match[2]) + 1))
    if isinstance(value, int) and value >= 2**20:
        return value
    raise ValueError("Write a size with its unit, such as 512m or 4g.")


def as_variables(value: Any) -> Any:
    """Turn a list into variables as `--env` reads them: `KEY=VALUE`, or `KEY` to pass the host's."""
    value = as_list(value)
    if isinstance(value, list | tuple) and all(isinstance(entry, str) for entry in value):
        parts = (entry.partition("=") for entry in value)
        return {name: text if equals else None for name, equals, text in parts}
    return value


def _network(value: Any) -> Any:
    if (policy := as_folded(value)) in ("none", "setup", "all"):
        return policy
    hosts = _as_names(value)
    if isinstance(hosts, list | tuple) and all(
        "." in str(host) and _HOST.fullmatch(str(host)) for host in hosts
    ):
        return [str(host).lower() for host in hosts]
    raise ValueError("Write none, setup, all, or a list of host names such as [api.example.com].")


def _switch_or_name(value: Any) -> Any:
    if not isinstance(value, bool | str) or as_folded(value) == "":
        raise ValueError("Write true, false, or a model's name.")
    return value if isinstance(value, bool) else _SWITCH.get(as_folded(value), value.strip())


def _under_home(path: str) -> str:
    parts = [part for part in path.strip().removeprefix("~/").split("/") if part not in ("", ".")]
    if not parts or ".." in parts or path.strip().startswith("/") or parts[0] == "~" or "\0" in path:
        raise ValueError("Write a path inside the sandbox's home folder, such as .config/agent.")
    return "/".join(parts)


def _local_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Validate a JSON Schema. An outside `$ref` is refused, since a validator would fetch it on the host."""
    pending: list[Any] = [schema]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            targets = (node.get(key) for key in ("$ref", "$dynamicRef", "$recursiveRef"))
            if any(isinstance(target, str) and not target.startswith("#") for target in targets):
                raise ValueError("A `$ref` may only point inside the schema: start it with #.")
            pending += node.values()

    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"Write a JSON Schema: {error.message}.") from error
    return schema


ID_PATTERN = r"\w(?:[\w .-]{0,78}[\w-])?"

Folded = BeforeValidator(as_folded)
Text = Annotated[str, BeforeValidator(as_text)]
Word = Annotated[Text, matching(r"(?s).*\S.*", "some text")]
Keyword = Annotated[Word, Folded]
Id = Annotated[Text, matching(ID_PATTERN, "up to 80 letters, digits, spaces, dots, hyphens and underscores")]
Key = Annotated[Text, matching(r"[^\W\d][\w-]*", "a name of letters, digits, underscores and hyphens")]
Url = Annotated[str, matching(r"https?://\S+", "an address that starts with https:// or http://")]
Package = Annotated[Text, matching(r"[A-Za-z0-9][\w.+:=~-]*", "a package's name")]
VariableName = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name, such as DATABASE_URL")]
HomePath = Annotated[Text, AfterValidator(_under_home)]
HomePaths = Annotated[tuple[HomePath, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Commands = Annotated[tuple[Word, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Names = Annotated[tuple[Word, ...], BeforeValidator(_as_names, json_schema_input_type=str | list[str])]
Packages = Annotated[tuple[Package, ...], BeforeValidator(_as_names, json_schema_input_type=str | list[str])]
Count = Annotated[int, Field(ge=0), BeforeValidator(as_number)]
Positive = Annotated[int, Field(ge=1), BeforeValidator(as_number)]
Amount = Annotated[float, Field(ge=0), BeforeValidator(as_number)]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(as_number)]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(_seconds, json_schema_input_type=float | str)]
Bytes = Annotated[int, Field(ge=2**20), BeforeValidator(_bytes, json_schema_input_type=int | str)]
Variables = Annotated[
    dict[VariableName, Text | None],
    BeforeValidator(as_variables, json_schema_input_type=dict[str, str | float | bool | None] | list[str]),
]
SwitchOrName = Annotated[bool | str, BeforeValidator(_switch_or_name)]
NetworkPolicy = Literal["none", "setup", "all"] | tuple[str, ...]
Network = Annotated[NetworkPolicy, BeforeValidator(_network)]
OutputSchema = Annotated[dict[str, Any], AfterValidator(_local_schema)]
