"""Loads the trusted certificates once for all adapters, while their SDKs are being imported."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from ssl import SSLContext

import httpx2


def tls_context() -> Future[SSLContext]:
    """Start to load the context that httpx would make. OpenSSL does that without holding Python's lock."""
    return _loading(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _loading(*variables: str | None) -> Future[SSLContext]:
    executor = ThreadPoolExecutor(1, "certificates")
    try:
        return executor.submit(httpx2.create_ssl_context)
    finally:
        executor.shutdown(wait=False)
