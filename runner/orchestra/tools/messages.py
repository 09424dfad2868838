"""The signatures and descriptions of the tools that talk to the user and to other agents.

They have no bodies, because a call must wait on or write to the journal. `agents/inbox.py` and
`agents/whiteboard.py` answer the calls.
"""


def ask_user(question: str) -> None:
    """Ask the user something that you cannot find out or reasonably decide. The run stops until they answer."""


def post_message(topic: str, text: str) -> None:
    """Post to the team's whiteboard, where agents working now or later can read it."""


def read_messages(topic: str | None = None, after: int = 0) -> None:
    """Read the team's whiteboard, oldest first: one topic or all, and only messages numbered above `after`."""
