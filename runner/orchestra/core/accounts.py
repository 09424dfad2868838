"""Provider accounts and model prices."""

from dataclasses import dataclass
from typing import Literal

Auth = Literal["api_key", "oauth_token", "login", "none"]
"""`login` leaves it to the provider's own tooling: Claude Code's login, or a cloud's credentials."""


@dataclass(frozen=True)
class Account:
    """A login at a model provider, with its own budgets and rate limit."""

    id: str
    provider: str
    auth: Auth | None = None
    """None is whatever the provider usually takes."""
    key_env: str | None = None
    """The name of the variable that holds the key, never the key."""
    base_url: str | None = None
    default_model: str | None = None
    daily_budget: float | None = None
    monthly_budget: float | None = None
    requests_per_minute: int | None = None


@dataclass(frozen=True)
class Price:
    """A model's price, in dollars per million tokens. Cached input with no price of its own costs `input`."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
