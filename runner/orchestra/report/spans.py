"""Turns events into OpenTelemetry spans, by the GenAI conventions. They hold names and numbers, never content."""

from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context

from orchestra.core.effects import ModelCalled, TaskEnded, TaskGiven, ToolUsed
from orchestra.core.events import Event
from orchestra.core.messages import Usage
from orchestra.core.notes import RunEnded, RunStarted
from orchestra.core.status import Status
from orchestra.models.registry import BUILT_IN

_ERRORS = (Status.FAILED, Status.CHECKS_FAILED, Status.INCOMPLETE, Status.LIMIT_REACHED)


class Spans:
    """A journal listener that emits spans. Each start or resume of a run is a trace of its own."""

    def __init__(self, tracer: Tracer, run_id: str, parent: Context | None) -> None:
        self._tracer = tracer
        self._run_id = run_id
        self._parent = parent
        self._open: dict[str, Span] = {}

    def __call__(self, event: Event) -> None:
        match event.payload:
            case RunStarted() | TaskGiven():
                self._span_of(event.path, event.time)
            case ModelCalled() as called:
                self._model(event, called)
            case ToolUsed() as used:
                self._tool(event, used)
            case TaskEnded(failed=failed) if event.path:
                span = self._span_of(event.path, event.time)
                del self._open[event.path]
                _end(span, event.time, "agent_stopped" if failed else None)
            case RunEnded(status=status):
                self._span_of("", event.time).set_attribute("orchestra.run.status", status.value)
                while self._open:
                    _end(self._open.popitem()[1], event.time, status.value if status in _ERRORS else None)

    def _span_of(self, path: str, time: float) -> Span:
        """Return the open span for a path, starting it if needed: after a resume, an agent is already mid-task."""
        if path not in self._open:
            above, _, own = path.rpartition("/")
            name = own.rpartition("#")[0]
            if path:
                attributes = {"gen_ai.agent.name": name, "gen_ai.agent.id": path}
                self._open[path] = self._start("invoke_agent", name, above, time, attributes)
            else:
                attributes = {"gen_ai.workflow.name": "orchestra"}
                self._open[path] = self._start("invoke_workflow", "orchestra", None, time, attributes)
        return self._open[path]

    def _model(self, event: Event, called: ModelCalled) -> None:
        reply = called.reply
        provider, _, name = reply.model.partition("/")
        attributes: dict[str, Any] = {
            "gen_ai.provider.name": (provider in BUILT_IN and BUILT_IN[provider].telemetry_name) or provider,
            "gen_ai.request.model": name,
            "gen_ai.response.finish_reasons": [reply.stop.value],
            **(_usage(reply.usage) if reply.usage else {}),
            **({} if reply.cost_usd is None else {"orchestra.cost_usd": reply.cost_usd}),
        }
        _end(self._start("chat", name, event.path, event.time - called.seconds, attributes), event.time, None)

    def _tool(self, event: Event, used: ToolUsed) -> None:
        result = used.result
        attributes = {"gen_ai.tool.name": result.name, "gen_ai.tool.call.id": result.call_id}
        span = self._start("execute_tool", result.name, event.path, event.time - used.seconds, attributes)
        _end(span, event.time, "tool_error" if result.is_error else None)

    def _start(
        self, operation: str, name: str, under: str | None, time: float, attributes: dict[str, Any]
    ) -> Span:
        return self._tracer.start_span(
            f"{operation} {name}",
            self._parent if under is None else set_span_in_context(self._span_of(under, time)),
            SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            {"gen_ai.operation.name": operation, "gen_ai.conversation.id": self._run_id, **attributes},
            start_time=_nanoseconds(time),
        )


def _usage(usage: Usage) -> dict[str, int]:
    return {
        "gen_ai.usage.input_tokens": usage.input,
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning,
    }


def _end(span: Span, time: float, error: str | None) -> None:
    if error:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end(_nanoseconds(time))


def _nanoseconds(time: float) -> int:
    return int(time * 1e9)
