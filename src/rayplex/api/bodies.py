"""What no request may carry, whichever route it is for: too many bytes, or values that could not be stored or shown."""

import json
import re

from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope

from rayplex.core.errors import TooLargeError
from rayplex.core.names import invalid
from rayplex.core.runtime_envs import MAX_PACKAGE_BYTES

MAX_BODY_BYTES = 2**20
MAX_DEPTH = 50

_UPLOAD = re.compile(r"(/api/v1/workspaces/[^/]+/packages|/w/[^/]+/c/[^/]+(/v/[^/]+)?/api/packages/gcs)/[^/]+")
# PostgreSQL stores no NUL, and half of a surrogate pair cannot be encoded at all.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
# Each value that `check_value` refuses is spelt with one of these, so a usual body is not parsed twice.
_WORTH_A_LOOK = (b"\\u", b"\0", b"\xed", b"0" * 19, b"0e", b"0E", b"NaN", b"Infinity")
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def check_target(scope: Scope) -> None:
    if "\0" in scope["path"] or b"%00" in scope["query_string"]:
        raise invalid("the URL contains a NUL character.")


def bounded(scope: Scope, headers: Headers, receive: Receive) -> Receive:
    """A `receive` that raises as soon as the body is known to be unfit."""
    is_upload = scope.get("method") == "PUT" and _UPLOAD.fullmatch(scope["path"])
    limit = MAX_PACKAGE_BYTES if is_upload else MAX_BODY_BYTES
    check_size(int(headers.get("content-length", 0)), limit)
    size, chunks = 0, list[bytes]()

    async def receive_checked() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        check_size(size, limit)
        if message["type"] == "http.request" and not is_upload:
            chunks.append(message["body"])
            if not message["more_body"]:
                _check_json(b"".join(chunks))
        return message

    return receive_checked


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(f"The request's body is larger than the limit of {limit // 2**20} MiB.")


def _check_json(body: bytes) -> None:
    """The route words the error for a body that is not JSON."""
    outline = body.translate(_DIGITS_AS_ZEROS)
    if body.count(b"{") + body.count(b"[") > MAX_DEPTH or any(each in outline for each in _WORTH_A_LOOK):
        try:
            check_value(json.loads(body), ())
        except RecursionError:
            raise invalid(f"the body is nested more than {MAX_DEPTH} deep.") from None
        except ValueError:
            return


def check_value(value: object, keys: tuple[object, ...]) -> None:
    if isinstance(value, dict | list):
        if len(keys) >= MAX_DEPTH:
            raise RecursionError
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            check_value(key, keys)
            check_value(item, (*keys, key))
    elif isinstance(value, str) and _NOT_TEXT.search(value):
        raise invalid(f"{_place(keys)} contains a NUL character, or bytes that are not Unicode text.")
    elif isinstance(value, int | float) and not abs(value) < 2**63:
        raise invalid(f"{_place(keys)} is not a number between -2^63 and 2^63.")


def _place(keys: tuple[object, ...]) -> str:
    return ".".join(ascii(key).strip("'") for key in keys)[:200] or "the body"
