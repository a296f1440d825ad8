"""The table of the console's URLs. A handler's name is also the name by which pages link to it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from string import Formatter
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

from starlette.responses import Response

if TYPE_CHECKING:
    from rayplex.console.visit import Visit

ROOT = "/console"
WORKSPACE = ROOT + "/w/{workspace}"
CLUSTER = WORKSPACE + "/clusters/{cluster}"
TASK = WORKSPACE + "/tasks/{task}"

Handler = Callable[["Visit"], Awaitable[Response]]


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    handle: Handler
    public: bool = False
    takes_files: bool = False
    waits: bool = False
    """For an answer from Ray or Kubernetes."""


ENDPOINTS: list[Endpoint] = []
_PATHS: dict[str, str] = {}


def page(path: str, public: bool = False, waits: bool = False) -> Callable[[Handler], Handler]:
    return lambda handle: _add(Endpoint("GET", path, handle, public, waits=waits))


def action(path: str, public: bool = False, takes_files: bool = False) -> Callable[[Handler], Handler]:
    return lambda handle: _add(Endpoint("POST", path, handle, public, takes_files))


def url(name: str, context: Mapping[str, object], given: Mapping[str, object]) -> str:
    """`context` fills the parts of the path that are not `given`. What else is given goes into the query."""
    return _url(name, tuple(context.items()), tuple(given.items()))


def with_query(path: str, query: Mapping[str, object]) -> str:
    query = {key: value for key, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(query)}" if query else path


def _add(endpoint: Endpoint) -> Handler:
    ENDPOINTS.append(endpoint)
    _PATHS[endpoint.handle.__name__] = endpoint.path
    return endpoint.handle


@lru_cache(maxsize=2**14)
def _url(name: str, context: tuple[tuple[str, object], ...], given: tuple[tuple[str, object], ...]) -> str:
    """A page has hundreds, and mostly the same at each refresh."""
    parts, known = [part for _, part, _, _ in Formatter().parse(_PATHS[name]) if part], dict(context + given)
    path = _PATHS[name].format_map({part: quote(str(known[part]), safe="") for part in parts})
    return with_query(path, {key: value for key, value in given if key not in parts})
