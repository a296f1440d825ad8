"""The server's own table of routes, by the names of `tests/tenancy/access_table.py`, and requests to them."""

import http.client
import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from urllib.parse import urlencode, urlsplit

from benchmarks.interfaces.site import Site
from tests.tenancy import access_table
from tests.tenancy.site import FROM_THE_PAGE, shortened

_ALIASES = {"job_id": "job", "cluster_id": "team", "virtual_cluster": "team", "scope": "team", "token_id": "token"}
_NEEDS_WHOLE_SIGHT = re.compile("diagnostics|dashboard| D/")


class Web:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._headers = {caller: self._sign_in(token) for caller, token in site.tokens.items()}
        self.urls: dict[str, list[str]] = {}
        """By name. A route of a cluster endpoint has a second, which is bound to a virtual cluster."""
        for method, path, module in json.loads((site.folder / "routes.json").read_text()):
            path, proxied = path.replace(":path}", "}"), module.endswith("dashboard_proxy")
            if method != "HEAD":
                url = (site.dashboards if proxied else site.address) + path
                self.urls.setdefault(f"{method} {shortened(path, proxied)}", []).append(url)
        for urls in self.urls.values():
            urls.sort(key=len)

    def callers(self, name: str) -> list[str]:
        """A member sees less than an admin, which can cost more."""
        is_for_members = access_table.USER <= access_table.declared(name)[0] <= access_table.MEMBER
        return ["admin", "member"] if is_for_members and not _NEEDS_WHOLE_SIGHT.search(name) else ["admin"]

    def url(self, name: str, query: str = "", bound: bool = False) -> str:
        names = {"path": "nodes", "name": self._site.names["new"], **self._site.names}
        url = re.sub(r"\{(\w+)}", lambda found: names[_ALIASES.get(found[1], found[1])], self.urls[name][bound])
        return url + self._site.filled(query)

    def request(self, method: str, url: str, caller: str, body: bytes | None, kind: str) -> Callable[[], bytes]:
        return partial(_exchange, method, url, {**self._headers[caller], "content-type": kind}, body)

    def _sign_in(self, token: str) -> dict[str, str]:
        headers = {**FROM_THE_PAGE, "content-type": "application/x-www-form-urlencoded"}
        answer, _ = _send(
            "POST", f"{self._site.address}/console/sign-in", headers, urlencode({"token": token}).encode()
        )
        cookie = answer.headers["set-cookie"].partition(";")[0]
        return {**FROM_THE_PAGE, "authorization": f"Bearer {token}", "cookie": cookie}


def _exchange(method: str, url: str, headers: Mapping[str, str], body: bytes | None) -> bytes:
    return _send(method, url, headers, body)[1]


def _send(
    method: str, url: str, headers: Mapping[str, str], body: bytes | None
) -> tuple[http.client.HTTPResponse, bytes]:
    connection = http.client.HTTPConnection(host := urlsplit(url).netloc)
    connection.request(method, url.partition(host)[2], body, headers)
    content = (answer := connection.getresponse()).read()
    connection.close()
    if answer.status >= 400:
        raise RuntimeError(f"{method} {url} gave {answer.status}: {content[:2000]!r}")
    return answer, content
