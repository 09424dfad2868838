"""Makes OpenAI's SDK safe to use while other threads import theirs."""

from contextlib import suppress


def wait_for_httpx() -> None:
    """Import `httpx` in full. The SDK takes it from `sys.modules` even while another thread is importing it."""
    with suppress(ImportError):
        import httpx  # noqa: F401
