"""Tells providers' failures apart, so that each gets the remedy that can cure it."""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any

from orchestra.core.model import Fault, StatedLimits
from orchestra.core.text import inert, one_line
from orchestra.models.adapters.wire import Json, encode

MAX_MESSAGE_LENGTH = 1000

_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit_(reached|exceeded)|usage_limit_exceeded"
    r'|billing_error|credit balance is too low|"quotaId":"[^"]*PerDay'
)
_OVERFLOW = re.compile(
    r"(prompt|input) is too long|context_length_exceeded|request_too_large|maximum (context|prompt) length"
    r"|exceeds? (the )?(available |model's )?context (window|size|limit|length)"
    r"|input token count.{0,40}exceeds the maximum|(greater|longer) than the (model's )?context length"
    r"|maximum model length|context length of only|exceed_context_size_error|`max_new_tokens` must be <=",
    re.I,
)
_TOKENS = r"(\d[\d,]{2,10})"
_WINDOW = re.compile(
    rf"(?:context (?:length|size|window)|prompt length|model length)(?: is| of)?(?: only)? \(?{_TOKENS}"
    rf'|{_TOKENS} maximum context length|tokens > {_TOKENS} maximum|"n_ctx":{_TOKENS}'
    rf"|context limit: \d+ \+ \d+ > {_TOKENS}|tokens \+ `max_new_tokens` must be <= {_TOKENS}"
    rf"|maximum number of tokens allowed \({_TOKENS}",
    re.I,
)
_OUTPUT_CAP = re.compile(
    rf"supports at most {_TOKENS} completion tokens|max_tokens: \d+ > {_TOKENS}, which is the maximum"
    rf"|range of max_tokens (?:is|should be) \[1, ?{_TOKENS}"
    rf"|max_(?:completion_)?tokens`? must be less than or equal to `?{_TOKENS}",
    re.I,
)
_COUNTS_OUTPUT = re.compile(
    r"max_(new_|completion_|output_)?tokens|(in|for) the (completion|output)|output tokens"
)
_STRICT_HISTORY = re.compile(
    r"Unexpected role .{1,3}user.{1,3} after role|roles must alternate|Tool call id was .{0,200}length of 9",
    re.I,
)
# OpenAI's 429 for a single request above the whole allowance of a minute: only a shorter one can pass.
_ABOVE_ALLOWANCE = re.compile(r"Request too large for")
_NO_TOOLS = re.compile(
    r"does(n't| not) support (tool|function)|support tool use|enable-auto-tool-choice|requires --jinja"
    r"|(tools?|tool use|(tool|function) calling) (is|are) not (supported|enabled)",
    re.I,
)
NO_PICTURES = re.compile(
    r"support (image|vision|multi-?modal)|(images?|vision|multi-?modal)( input| data)?s? (is |are )?(not|un) ?supported"
    r"|missing data required for image input|not a multi-?modal model|provide the mmproj",
    re.I,
)
_BAD_KEY = re.compile(
    r"API_KEY_INVALID|API key not valid|invalid_api_key|authentication_error|permission_error"
)
_NO_MODEL = re.compile(
    r"model_not_found|DeploymentNotFound|model identifier is invalid|not a valid model|invalid model", re.I
)
# An error inside a stream has no status of its own.
_STATUS_OF_KIND = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "validationException": 400,
    "not_found_error": 404,
    "throttlingException": 429,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


@dataclass
class ErrorResponse(Exception):
    """An error as the provider sent it."""

    body: object
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def message(self) -> str:
        text = self._error.get("message") or self._error.get("detail") or self.body or "no explanation given"
        # OpenRouter's own message is only "Provider returned error".
        if isinstance(metadata := self._error.get("metadata"), dict) and metadata.get("raw"):
            text = f"{text}: {metadata['raw']}"
        return one_line(inert(str(text)), MAX_MESSAGE_LENGTH)

    @property
    def fault(self) -> Fault:
        status, text = self._status, encode(self.body).decode()
        if status == 402 or _QUOTA.search(text):
            return Fault.QUOTA
        if status == 429:
            return Fault.OVERFLOW if _ABOVE_ALLOWANCE.search(text) else Fault.RATE_LIMIT
        if status == 413 or _OVERFLOW.search(text):
            return Fault.OVERFLOW
        if self.wants_strict_history or NO_PICTURES.search(text):
            # llama.cpp reports these refusals as a 500, and no retry would change them.
            return Fault.REJECTED
        if _NO_TOOLS.search(text):
            return Fault.NO_TOOLS
        if _NO_MODEL.search(text) or (status == 404 and "model" in self.message.lower()):
            return Fault.UNKNOWN_MODEL
        if status in (401, 403) or _BAD_KEY.search(text):
            return Fault.AUTH
        return Fault.TRANSIENT if status in (408, 409) or status >= 500 else Fault.REJECTED

    @property
    def limits(self) -> StatedLimits:
        text = encode(self.body).decode()
        if self.fault is not Fault.OVERFLOW or self._status == 429:
            return StatedLimits(output=_stated(_OUTPUT_CAP, text))
        return StatedLimits(_stated(_WINDOW, text), counts_output=bool(_COUNTS_OUTPUT.search(text)))

    @property
    def wants_strict_history(self) -> bool:
        return bool(_STRICT_HISTORY.search(encode(self.body).decode()))

    @property
    def retry_after(self) -> float | None:
        """The wait that the server asked for, in seconds."""
        if (milliseconds := _number(self.headers.get("retry-after-ms"))) is not None:
            return milliseconds / 1000
        if header := self.headers.get("retry-after"):
            return _seconds_until(header) if (seconds := _number(header)) is None else seconds
        delay = re.search(r'"retryDelay":"([\d.]+)s"', encode(self.body).decode())
        return _number(delay[1]) if delay else None

    @property
    def _error(self) -> Json:
        error: Any = self.body[0] if isinstance(self.body, list) and self.body else self.body
        if isinstance(error, dict):
            error = error.get("error") or error
        return error if isinstance(error, dict) else {"message": error}

    @property
    def _status(self) -> int:
        if self.status and self.status != 200:
            return self.status
        code = self._error.get("code")
        if isinstance(code, int) and 400 <= code < 600:
            return code
        return _STATUS_OF_KIND.get(str(code)) or _STATUS_OF_KIND.get(str(self._error.get("type")), 500)


def _stated(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    tokens = int(found[found.lastindex or 0].replace(",", "")) if found else 0
    return tokens if tokens >= 100 else None


def _number(text: str | None) -> float | None:
    try:
        number = float(text or "")
    except ValueError:
        return None
    return max(number, 0.0) if math.isfinite(number) else None


def _seconds_until(date: str) -> float | None:
    try:
        return max(parsedate_to_datetime(date).timestamp() - time.time(), 0.0)
    except ValueError:
        return None
