"""How many input tokens a picture or document takes."""

import math

from orchestra.core.media import Media
from orchestra.core.pictures import layout

USUAL_SIDE = 1568
PAGE_TOKENS = 2_500
"""A typical PDF page, which providers read both as text and as a picture."""
CHARACTERS_PER_TOKEN = 3
# Claude's are the smallest patches in common use, and so the most tokens.
_PATCH = 28
_MOST_PAGE_TEXT = 5_000
# Gemini counts up to 2,240 tokens, however small the picture.
_LEAST_BOUND = 2_300
# This model is billed 33 times the tokens, so that a picture costs as much as on GPT-4o.
_MOST_ON_GPT_4O_MINI = 48_200


def document_tokens(window: int) -> int:
    """Return the most that one PDF or text file may take of a context window."""
    return window // 4


def typical_tokens(media: Media, window: int) -> int:
    """Estimate the tokens of a stored file, once it has been fitted to a model with this context window."""
    if media.is_picture:
        return _patches(*layout(media.width, media.height, USUAL_SIDE)[:2])
    whole = media.pages * PAGE_TOKENS if media.is_pdf else media.size // CHARACTERS_PER_TOKEN
    return min(whole, document_tokens(window))


def most_tokens(media: Media, model: str) -> int:
    """Return the most tokens that a picture or PDF, as it is sent, is taken to cost."""
    least = _MOST_ON_GPT_4O_MINI if "gpt-4o-mini" in model else _LEAST_BOUND
    if media.is_pdf:
        return media.pages * (_MOST_PAGE_TEXT + max(least, _patches(USUAL_SIDE, USUAL_SIDE)))
    # Some of OpenAI's small models multiply their patches.
    return max(least, 2 * _patches(media.width, media.height))


def _patches(width: int, height: int) -> int:
    return math.ceil(width / _PATCH) * math.ceil(height / _PATCH)
