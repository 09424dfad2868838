"""A real Ollama server on loopback, with a model that is small enough to run anywhere and cannot code."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2

from tests.support.needs import missing, program

WITH_TOOLS, WITHOUT_TOOLS = "small:latest", "small-text:latest"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def ollama_server(folder):
    """Yields its address."""
    ollama = program("ollama")
    models = os.environ.get("ORCHESTRA_TEST_OLLAMA_MODELS")
    if not models or not Path(models).is_dir():
        missing("needs the models that .ci/install/ollama.sh builds")
    url = f"http://127.0.0.1:{free_port()}"
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "OLLAMA_HOST": url,
        "OLLAMA_MODELS": models,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",
    }
    log = folder / "ollama.log"
    with (
        log.open("w") as output,
        subprocess.Popen([ollama, "serve"], env=env, stdout=output, stderr=output) as server,
    ):
        try:
            while not _answers(url):
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            yield url
        finally:
            server.terminate()


def _answers(url):
    try:
        return httpx2.get(f"{url}/api/tags", trust_env=False).is_success
    except httpx2.TransportError:
        return False
