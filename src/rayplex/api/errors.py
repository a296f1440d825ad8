"""Errors as each of the three protocols words them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from starlette.responses import JSONResponse, PlainTextResponse, Response

from rayplex.core.errors import InvalidError, RayplexError, TooManyRequestsError
from rayplex.core.names import invalid

_ENDPOINT = r"/w/[^/]+/c/[^/]+(/v/[^/]+)?"
_ENVELOPED = re.compile(rf"{_ENDPOINT}/(virtual_clusters|api/v0/)")
_PLAIN = re.compile(_ENDPOINT)


def envelope(message: str, data: Mapping[str, object], status: int = 200) -> JSONResponse:
    return JSONResponse({"result": status == 200, "msg": message, "data": data}, status)


def error_response(path: str, error: RayplexError, status: int | None = None) -> Response:
    response = _worded(path, error, status or error.status)
    if isinstance(error, TooManyRequestsError):
        response.headers["retry-after"] = "1"
    return response


def _worded(path: str, error: RayplexError, status: int) -> Response:
    if _ENVELOPED.match(path):
        return envelope(str(error), {}, status)
    if _PLAIN.match(path):
        return PlainTextResponse(str(error), status, {"x-content-type-options": "nosniff"})
    return JSONResponse({"error": {"code": error.code, "message": str(error), "details": error.details}}, status)


def invalid_fields(problems: Sequence[Any]) -> InvalidError:
    """pydantic's findings as one line."""

    def describe(problem: Any) -> str:
        if problem["type"] == "json_invalid":
            return f"the body is not valid JSON ({problem['ctx']['error']})"
        where = (
            ".".join(ascii(part).strip("'") for part in problem["loc"] if part not in ("body", "query")) or "the body"
        )
        known = {"extra_forbidden": "is not a known key", "missing": "is missing", "int_type": "must be a whole number"}
        return f"{where} {known[problem['type']]}" if problem["type"] in known else f"{where}: {problem['msg'].lower()}"

    return invalid("; ".join(map(describe, problems[:5])) + ".")
