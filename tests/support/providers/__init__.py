"""One strict loopback stand-in for Anthropic, OpenAI (Responses and Chat Completions) and Gemini.

    with FakeProvider([call("shell", command="ls"), rate_limit(wait=0), say("Done.")]) as fake:
        subprocess.run([...], env=os.environ | fake.env())
    assert fake.rejections == []

A script is a list of turns, or a function from an `Asked` to a turn. A tool that the request declares as
custom, such as Codex's `exec`, is called with its raw text as `input`: `call("exec", input="...")`.
"""

from tests.support.providers.asked import Asked, Call, Said
from tests.support.providers.script import (
    Turn,
    bad_call,
    call,
    cut_call,
    disconnect,
    finish,
    no_tools,
    overflow,
    overloaded,
    quota,
    rate_limit,
    refusal,
    say,
    server_error,
    unknown_model,
    verbatim,
)
from tests.support.providers.server import FakeProvider

__all__ = [
    "Asked",
    "Call",
    "FakeProvider",
    "Said",
    "Turn",
    "bad_call",
    "call",
    "cut_call",
    "disconnect",
    "finish",
    "no_tools",
    "overflow",
    "overloaded",
    "quota",
    "rate_limit",
    "refusal",
    "say",
    "server_error",
    "unknown_model",
    "verbatim",
]
