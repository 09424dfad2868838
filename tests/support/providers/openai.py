"""What OpenAI's two APIs share: keys, errors and the rules for functions."""

import re

from tests.support.providers.files import decode_file
from tests.support.providers.rules import NO_TOOLS, OVERLOADED, require, require_object_schema, require_tools

INVALID = "invalid_request_error"
ERRORS = {
    "invalid": (400, INVALID, None, ""),
    "auth": (401, INVALID, "invalid_api_key", "Incorrect API key provided."),
    "unknown_model": (404, INVALID, "model_not_found", "The model `{model}` does not exist."),
    "rate_limit": (429, "requests", "rate_limit_exceeded", "Rate limit reached for requests per minute."),
    "quota": (429, "insufficient_quota", "insufficient_quota", "You exceeded your current quota."),
    "overflow": (
        400,
        INVALID,
        "context_length_exceeded",
        "Your input exceeds the context window of this model.",
    ),
    "no_tools": (400, INVALID, None, NO_TOOLS),
    "server": (500, "server_error", None, "The server had an error while processing your request."),
    "overloaded": (503, "server_error", None, OVERLOADED),
}


def key(headers):
    return headers.get("api-key") or headers.get("authorization", "").removeprefix("Bearer ")


def error(fault, message, wait):
    status, kind, code, usual = ERRORS[fault]
    headers = {} if wait is None else {"retry-after": f"{wait:g}"}
    return (
        status,
        {"error": {"message": message or usual, "type": kind, "param": None, "code": code}},
        headers,
    )


def picture(url):
    return _from_data_url(url, "image/png image/jpeg image/webp image/gif")


def pdf(fields):
    require(fields["filename"].endswith(".pdf"), "filename: expected the extension .pdf")
    return _from_data_url(fields["file_data"], "application/pdf")


def _from_data_url(url, types):
    found = re.fullmatch(r"data:([\w/]+);base64,(.*)", url, re.S)
    require(found, "Expected a base64-encoded data URL with a MIME type.")
    return decode_file(found[1], found[2], types)


def check_files(asked):
    most = 50 if "api-key" in asked.headers else 500
    require(len(asked.files) <= most, f"Exceeded maximum number of images ({most}) allowed in the request.")
    require(all(len(file.data) <= 20 * 2**20 for file in asked.files), "an image is larger than 20 MB")


def gpt_version(model):
    found = re.match(r"gpt-(\d+(\.\d+)?)", model)
    return float(found[1]) if found else 0


def check_functions(functions):
    require_tools([each["name"] for each in functions], r"[a-zA-Z0-9_-]{1,64}")
    for each in functions:
        schema = each["parameters"]
        require_object_schema(schema)
        if each.get("strict"):
            closed = schema.get("additionalProperties") is False
            complete = set(schema.get("required", [])) == set(schema.get("properties", {}))
            require(closed and complete, "a strict schema must be closed, with every property required")


def check_sampling(asked, effort):
    if re.match(r"gpt-6(\.\d-sol|(\.\d)?-astra)", asked.model):
        require(effort not in ("none", "minimal"), f"this model does not support the effort {effort!r}")
    if gpt_version(asked.model) >= 5 and effort != "none":
        require(asked.body.get("temperature", 1) == 1, "'temperature' is not supported with this model")
