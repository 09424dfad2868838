"""Turns errors into responses: a page for a GET, and JSON for a POST."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from orchestra.core.crash import describe
from orchestra.core.errors import OrchestraError, UsageError
from orchestra.report.html.prose import inline
from orchestra.web.app_state import render


def _respond(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return _failure(request, error.status_code, [error.detail])
        case UsageError():
            return _failure(request, 400, list(map(str, error.problems)))
        case ValidationError():
            causes = [
                f"`{'.'.join(map(str, detail['loc'])) or 'body'}`: {detail['msg']}."
                for detail in error.errors()
            ]
            return _failure(request, 400, causes[:10])
    return _failure(request, 409 if isinstance(error, OrchestraError) else 500, [describe(error)])


def _failure(request: Request, status: int, problems: Sequence[str]) -> Response:
    if request.method == "GET":
        return render(request, "failure.html", status, problems=problems, missing=status == 404)
    return JSONResponse({"problems": [inline(problem) for problem in problems]}, status)


HANDLERS: dict[Any, Any] = dict.fromkeys(
    (HTTPException, OrchestraError, ValidationError, Exception), _respond
)
