"""Nothing answers without its token."""

import json
import re
import stat

import httpx
import pytest
from starlette.routing import Route
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from rayplex.api import metrics, native, ray_jobs, ray_serve, ray_vclusters


def routes():
    yield "GET", "/api/v1/openapi.json"
    endpoint = "/w/default/c/default"
    for prefix, router in [
        ("", metrics.router),
        *(("/api/v1", module.router) for module in native.MODULES),
        *(
            (each, module.router)
            for each in (endpoint, f"{endpoint}/v/team")
            for module in (ray_jobs, ray_serve, ray_vclusters)
        ),
    ]:
        for route in router.routes:
            if isinstance(route, Route):
                yield min(route.methods), prefix + re.sub(r"{.*?}", "default", route.path)


@pytest.mark.parametrize("headers", [{}, {"authorization": "Bearer wrong"}, {"x-ray-authorization": "Bearer wrong"}])
def test_every_route_needs_a_token(plex, headers):
    with httpx.Client(base_url=plex.server, headers=headers, trust_env=False) as http:
        assert {http.request(method, path).status_code for method, path in routes()} == {401}
    with pytest.raises(InvalidStatus, match="401"):
        connect(plex.endpoint.replace("http", "ws") + "/api/jobs/x/logs/tail", additional_headers=headers, proxy=None)


def test_the_token_is_stored_hashed_and_the_home_is_private(plex):
    assert stat.S_IMODE(plex.home.stat().st_mode) == 0o700
    assert stat.S_IMODE((plex.home / "token").stat().st_mode) == 0o600
    assert not any(plex.token.encode() in each.read_bytes() for each in plex.home.glob("rayplex.db*"))


def test_the_agent_needs_its_token_and_refuses_a_replaced_server(plex):
    address = json.loads((plex.cluster_folder / "agent.json").read_text())["address"]
    token = (plex.cluster_folder / "agent-token").read_text()

    def assign(**headers):
        return httpx.post(f"{address}/tags/assign", json={}, headers=headers, trust_env=False)

    assert assign().status_code == assign(authorization=f"Bearer {plex.token}").status_code == 401
    stale = assign(**{"authorization": f"Bearer {token}", "x-rayplex-epoch": "0"})
    assert (stale.status_code, stale.text[:14]) == (503, "A newer server")
