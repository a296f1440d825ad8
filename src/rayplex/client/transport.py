"""HTTP requests to the server.

This uses `http.client` because importing any larger library would take as long as the rest of a CLI command.
"""

import http.client
import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any
from urllib.parse import urlencode, urlsplit

from rayplex.core.errors import InvalidError, RayplexError, TooManyRequestsError, UnavailableError, error_for_status

_SLOW_DOWN_S = 1
_FROM_A_PROXY = (502, 503, 504)


class NoAnswerError(UnavailableError):
    """The request was sent, so the server may have acted on it."""


def may_have_arrived(error: UnavailableError) -> bool:
    """Whether the server may have acted on the request. One that is stopping says so itself."""
    return isinstance(error, NoAnswerError) or "unsure" in error.details


class Transport:
    """Each request has its own connection, so one transport can serve many threads."""

    def __init__(self, server: str, headers: Mapping[str, str], verify: bool | str, timeout: float) -> None:
        self.timeout = timeout
        self._server = server
        self._url = urlsplit(server)
        self._headers = headers
        self._verify = verify

    def call(self, method: str, path: str, **options: Any) -> Any:
        """A request that is refused for its rate is sent again, for as long as the timeout."""
        give_up_at = time.monotonic() + self.timeout
        while True:
            try:
                return self._call(method, path, **options)
            except TooManyRequestsError:
                if time.monotonic() + _SLOW_DOWN_S > give_up_at:
                    raise
            time.sleep(_SLOW_DOWN_S)
            if upload := options.get("upload"):
                upload.seek(0)

    def create(self, path: str, body: object, key: str | None) -> Any:
        """A POST that makes one thing, however often it has to be sent because an answer was lost."""
        key, give_up_at, sent = key or os.urandom(16).hex(), time.monotonic() + self.timeout, False
        while True:
            try:
                return self.call("POST", path, body=body, headers={"idempotency-key": key})
            except UnavailableError as error:
                if not (sent := sent or may_have_arrived(error)):
                    raise
                if time.monotonic() > give_up_at:
                    advice = f"It may have acted on the request: repeat that with the idempotency key {key}."
                    raise UnavailableError(f"{error} {advice}", {"idempotency_key": key}) from error
            time.sleep(0.2)

    def _call(self, method: str, path: str, **options: Any) -> Any:
        with self._request(method, path, **options) as response:
            content = response.read()
        if response.status == http.HTTPStatus.NO_CONTENT:
            return None
        try:
            return json.loads(content)
        except ValueError:
            raise self._not_rayplex() from None

    def stream(self, path: str, query: Mapping[str, object]) -> Iterator[bytes]:
        """The body as it arrives, however long the pauses. The first piece is empty, and says that it has begun."""
        with self._request("GET", path, query=query, patience=None) as response:
            yield b""
            while chunk := response.read1(2**16):
                yield chunk

    @contextmanager
    def _request(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] | None = None,
        body: object = None,
        upload: IO[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        patience: float | None = 0,
    ) -> Iterator[http.client.HTTPResponse]:
        """`patience` is how much longer than the timeout the server may be silent; None is for ever."""
        target = f"{self._url.path}/api/v1{path}"
        if given := {name: value for name, value in (query or {}).items() if value is not None}:
            target += f"?{urlencode(given, doseq=True, errors='replace')}"
        all_headers = {**self._headers, **(headers or {})}
        if body is not None:
            all_headers["content-type"] = "application/json"
        connection, failure = None, UnavailableError
        try:
            connection = self._connection()
            connection.request(method, target, upload if body is None else json.dumps(body), all_headers)
            failure = NoAnswerError
            connection.sock.settimeout(None if patience is None else self.timeout + patience)
            response = connection.getresponse()
            if response.status >= http.HTTPStatus.MULTIPLE_CHOICES:
                raise self._error(response)
            yield response
        except TimeoutError:
            raise failure(f"The server at {self._server} did not answer in {self.timeout:g} s.") from None
        except (OSError, http.client.IncompleteRead) as error:
            cause = getattr(error, "strerror", None) or "the connection was closed"
            raise failure(
                f"Cannot reach a Rayplex server at {self._server}: {cause}. `rayplex up` starts one, and "
                "`rayplex env` prints its address."
            ) from error
        except (ValueError, http.client.InvalidURL) as error:
            raise InvalidError(f"The address {self._server}, the token or a header is malformed.") from error
        except http.client.HTTPException as error:
            raise self._not_rayplex() from error
        finally:
            if connection:
                connection.close()

    def _connection(self) -> http.client.HTTPConnection:
        if self._url.scheme == "http":
            return http.client.HTTPConnection(self._url.netloc, timeout=self.timeout, blocksize=2**18)
        import ssl

        context = ssl.create_default_context(cafile=self._verify if isinstance(self._verify, str) else None)
        if self._verify is False:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return http.client.HTTPSConnection(self._url.netloc, timeout=self.timeout, context=context, blocksize=2**18)

    def _error(self, response: http.client.HTTPResponse) -> RayplexError:
        try:
            error = json.loads(response.read())["error"]
            return error_for_status(response.status)(error["message"], error["details"])
        except (ValueError, KeyError, TypeError):
            if response.status in _FROM_A_PROXY:
                return NoAnswerError(
                    f"The proxy at {self._server} answered {response.status}: the server behind it is down or slow."
                )
            if response.status >= http.HTTPStatus.INTERNAL_SERVER_ERROR:
                return RayplexError(f"The server at {self._server} failed with {response.status}; see its log.")
            return self._not_rayplex()

    def _not_rayplex(self) -> RayplexError:
        return UnavailableError(
            f"{self._server} is not a Rayplex server. "
            "Use the cluster endpoint, which `rayplex env` prints as RAY_ADDRESS."
        )
