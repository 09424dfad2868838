import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.providers import call, finish, say
from tests.support.repos import commit_files
from tests.support.runs import FINISH, by_agent, resume, run, serving, team_file

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"


@pytest.fixture
def received(monkeypatch):
    """The spans that reach an OTLP endpoint, read with OpenTelemetry's own schema."""
    spans = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(
                self.rfile.read(int(self.headers["Content-Length"]))
            )
            if self.path == "/v1/traces":
                spans.extend(request.resource_spans[0].scope_spans[0].spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield spans
        server.shutdown()


def nesting(spans):
    names = {span.span_id: span.name for span in spans}
    return {(names.get(span.parent_span_id), span.name) for span in spans}


async def test_spans_nest_from_the_run_to_each_call_also_after_a_resume(buggy, received, monkeypatch):
    monkeypatch.setenv("TRACEPARENT", f"00-{TRACE_ID}-b7ad6b7169203331-01")
    commit_files(buggy, team_file("lead", "coder"))
    script = by_agent(
        lead=[call("delegate", agent="coder", task="A private task"), FINISH],
        coder=[call("read_file", path="missing").using(input=123, output=7), say("None there.")],
    )
    with serving(script):
        stopped = await run(buggy, max_steps=2)
        first = list(received)
        await resume(stopped, max_steps=9)

    agents = {
        (None, "invoke_workflow orchestra"),
        ("invoke_workflow orchestra", "invoke_agent lead"),
        ("invoke_agent lead", "invoke_agent coder"),
        ("invoke_agent lead", "chat claude-sonnet-5-5"),
        ("invoke_agent coder", "chat claude-sonnet-5-5"),
    }
    assert nesting(first) == agents | {("invoke_agent coder", "execute_tool read_file")}
    assert nesting(received[len(first) :]) > agents
    chats = [
        {attribute.key: attribute.value for attribute in span.attributes}
        for span in received
        if span.name.startswith("chat")
    ]
    assert len(chats) == 4
    assert chats[1]["gen_ai.usage.input_tokens"].int_value == 123
    assert {span.trace_id.hex() for span in received} == {TRACE_ID}
    assert "private" not in repr(received)


@pytest.mark.parametrize(
    ("variable", "value", "warned"),
    [("OTEL_SDK_DISABLED", "true", False), ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", True)],
)
async def test_traces_that_are_off_or_cannot_be_sent_fail_no_run(
    buggy, received, monkeypatch, variable, value, warned
):
    monkeypatch.setenv(variable, value)
    with serving([finish("Done.")]):
        run_state = await run(buggy)
    assert (run_state.status, received) == ("succeeded", [])
    assert any("No traces" in warning for warning in run_state.warnings) == warned
