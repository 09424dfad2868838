"""Sending a run's spans wherever OpenTelemetry's standard variables say."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from orchestra.core.extras import install_command
from orchestra.core.notes import WarningNote
from orchestra.journal.journal import Journal

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider


@asynccontextmanager
async def traced(journal: Journal) -> AsyncIterator[None]:
    """Export the journal's events as spans, if the variables ask for that. A failure is only a warning."""
    provider = _start(journal) if _is_wanted() else None
    try:
        yield
    finally:
        if provider:
            await asyncio.to_thread(provider.shutdown)


def _is_wanted() -> bool:
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", "").lower()
    if exporter not in ("", "otlp") or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return False
    return bool(exporter or _setting("ENDPOINT"))


def _setting(name: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")


def _start(journal: Journal) -> "TracerProvider | None":
    if _setting("PROTOCOL") not in (None, "http/protobuf"):
        journal.note(WarningNote("No traces are sent: set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf."))
        return None
    try:
        return _provider_for(journal)
    except ImportError:
        cause = f"run `{install_command('traces')}`"
    except ValueError as error:
        cause = f"check the OTEL_ variables ({error})"
    journal.note(WarningNote(f"No traces are sent: {cause}."))
    return None


def _provider_for(journal: Journal) -> "TracerProvider":
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.propagate import extract
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    from orchestra.report.spans import Spans

    resource = Resource.create({"service.name": "orchestra"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    caller = os.environ.get("TRACEPARENT")
    parent = extract({"traceparent": caller}) if caller else None
    journal.listeners.append(Spans(provider.get_tracer("orchestra"), journal.run_id, parent))
    return provider
