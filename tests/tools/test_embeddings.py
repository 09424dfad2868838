import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orchestra.core.errors import RunFailed, UsageError
from orchestra.tools import embeddings
from orchestra.tools.embeddings import embedder
from tests.support.runs import run, serving
from tests.support.tools import given

KEY = "the-embedding-key"


class Provider(BaseHTTPRequestHandler):
    """OpenAI's and Gemini's embedding endpoints. A text's vector is its length, then 1."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        gemini = self.path.endswith(":batchEmbedContents")
        texts = (
            [item["content"]["parts"][0]["text"] for item in body["requests"]] if gemini else body["input"]
        )
        vectors = [[len(text), 1] for text in texts]
        if KEY not in (self.headers["x-goog-api-key"] if gemini else self.headers["authorization"]):
            self.reply(401, error={"message": "Incorrect API key"})
        elif not (gemini or self.path == "/v1/embeddings"):
            self.reply(404, error={"message": "Not found"})
        elif len(texts) > 100 or not all(0 < len(text) < 8192 for text in texts):
            self.reply(400, error={"message": "Invalid input"})
        elif gemini:
            self.reply(200, embeddings=[{"values": vector} for vector in vectors])
        else:
            self.reply(
                200, data=[{"index": n, "embedding": vector} for n, vector in enumerate(vectors)][::-1]
            )

    def reply(self, status, **body):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def provider(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", url)
        monkeypatch.setenv("OLLAMA_HOST", url)
        yield
        server.shutdown()


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("openai/text-embedding-3-small", "OPENAI_API_KEY"),
        ("Google/gemini-embedding-2", "GEMINI_API_KEY"),
        ("ollama/nomic-embed-text", "OLLAMA_API_KEY"),
    ],
)
async def test_a_providers_vectors_come_in_order_at_length_one(provider, home, monkeypatch, model, variable):
    monkeypatch.setenv(variable, KEY)
    vectors = await embedder(model, home).embed(["x" * length for length in (*range(150), 50_000)])
    assert [round(x / y) for x, y in vectors] == [1, *range(1, 150), embeddings.MAX_TEXT_LENGTH]
    assert all(x * x + y * y == pytest.approx(1) for x, y in vectors)


async def test_openais_key_never_goes_to_ollama(provider, home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert await embedder("openai/small", home).embed(["a"])
    with pytest.raises(RunFailed, match=r"ollama/small failed: .*Incorrect API key"):
        await embedder("ollama/small", home).embed(["a"])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("openai/small", "Set OPENAI_API_KEY"),
        ("gemini/small", "Set GEMINI_API_KEY"),
        ("opnai/small", "Did you mean `openai`"),
        ("ollama", "PROVIDER/NAME"),
    ],
)
def test_an_unusable_model_is_refused_at_once(home, model, cause):
    with pytest.raises(UsageError, match=cause):
        embedder(model, home)


async def test_a_missing_extra_is_named_before_anything_is_spent(buggy, monkeypatch):
    monkeypatch.setattr(embeddings, "find_spec", lambda name: None)
    with serving([]), pytest.raises(UsageError, match=r"install .*fastembed"):
        await run(buggy, **given("search_documents"))
