"""The agent answers only its own server."""

import json

import httpx


def test_the_agent_needs_its_token_and_refuses_a_replaced_server(plex):
    address = json.loads((plex.cluster_folder / "agent.json").read_text())["address"]
    token = (plex.cluster_folder / "agent-token").read_text()

    def assign(**headers):
        return httpx.post(f"{address}/tags/assign", json={}, headers=headers, trust_env=False)

    assert assign().status_code == assign(authorization=f"Bearer {plex.token}").status_code == 401
    stale = assign(**{"authorization": f"Bearer {token}", "x-rayplex-epoch": "0"})
    assert (stale.status_code, stale.text[:14]) == (503, "A newer server")
