"""What each model takes of pictures and PDFs, known from its provider and name or learned from a refusal."""

import re
from dataclasses import dataclass, replace

from orchestra.core.model import Endpoint
from orchestra.models.media_tokens import USUAL_SIDE
from orchestra.models.profiles import is_openai_address, openai_profile

_TEXT_ONLY = re.compile(
    r"(^|/)(gpt-3\.5|gpt-4(-32k|-0\d{3}|$)|gpt-oss|o[13]-mini|o1-preview|qwen[\d.]*-coder)"
)
_STATED_COUNT = re.compile(r"(?:at most|up to|maximum number of images \() ?(\d{1,3})(?: image|\))", re.I)


@dataclass(frozen=True)
class MediaLimits:
    """The defaults are for a model that we know nothing of. Sizes are before base64, which adds a third."""

    pictures: int = 20
    """The most in one request. With none, the model cannot see."""
    side: int = USUAL_SIDE
    picture_bytes: int = 1_500_000
    request_bytes: int = 12_000_000
    """With its text, this keeps a request under 20 MB, the limit of Bedrock and of Gemini."""
    pdf_pages: int = 0
    """The most in one request. With none, a PDF is sent as its text."""

    def after_refusal(self, cause: str, pictures: int, pdfs: int) -> "MediaLimits | None":
        """Return tighter limits to try after a request with this many files was refused, if there are any."""
        stated = _STATED_COUNT.search(cause)
        if stated and int(stated[1]) < pictures:
            return replace(self, pictures=int(stated[1]))
        if pdfs:
            return replace(self, pdf_pages=0)
        return replace(self, pictures=0, pdf_pages=0) if pictures else None


def limits_of(endpoint: Endpoint | None) -> MediaLimits:
    """Return a model's limits. None stands for a model that was handed in ready-made."""
    if endpoint is None:
        return MediaLimits()
    provider, name = endpoint.provider, endpoint.name.lower()
    if _TEXT_ONLY.search(name):
        return MediaLimits(pictures=0)
    if provider in ("anthropic", "claude-code", "bedrock") or (provider == "vertex" and "claude" in name):
        return MediaLimits(pictures=100 if provider == "anthropic" else 20, pdf_pages=100)
    if provider in ("gemini", "vertex"):
        return MediaLimits(pictures=100, side=2048, pdf_pages=100)
    if provider == "azure":
        return MediaLimits(pictures=50, side=2048, pdf_pages=0 if endpoint.api == "chat" else 100)
    if provider == "openai" and (
        is_openai_address(endpoint.base_url) or openai_profile(name).is_openai_reasoner
    ):
        return MediaLimits(pictures=100, side=2048, pdf_pages=100)
    return MediaLimits()
