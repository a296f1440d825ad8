"""The ways a request can fail. The server raises these, and the client raises the same ones again."""

from collections.abc import Callable, Mapping


class RayplexError(Exception):
    """The message is one line for a person; `details` holds what a program can act on."""

    code = "error"
    status = 500

    def __init__(self, message: str, details: Mapping[str, object] | None = None) -> None:
        super().__init__(message)
        self.details = dict(details or {})


class InvalidError(RayplexError):
    """The request is wrong, whatever state the cluster is in."""

    code = "invalid"
    status = 400


class UnauthorizedError(RayplexError):
    code = "unauthorized"
    status = 401


class ForbiddenError(RayplexError):
    code = "forbidden"
    status = 403


class NotFoundError(RayplexError):
    code = "not_found"
    status = 404


class ConflictError(RayplexError):
    """The request cannot be met in the present state."""

    code = "conflict"
    status = 409


class BusyError(ConflictError):
    """The nodes that the request needs are in use, or held by others."""


class QuotaError(ConflictError):
    """The workspace's running clusters leave no room."""


class TooLargeError(RayplexError):
    code = "too_large"
    status = 413


class TooManyRequestsError(RayplexError):
    """Nothing was done, so the request can be sent again."""

    code = "too_many_requests"
    status = 429


class UnavailableError(RayplexError):
    """The server, or the cluster behind it, cannot be reached."""

    code = "unavailable"
    status = 503


def error_for_status(status: int) -> type[RayplexError]:
    return next((kind for kind in RayplexError.__subclasses__() if kind.status == status), RayplexError)


def refusal(check: Callable[[], object]) -> str | None:
    """What `check` raises, if it does."""
    try:
        check()
    except RayplexError as error:
        return str(error)
    return None
