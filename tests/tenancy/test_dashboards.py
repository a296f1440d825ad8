import re

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.deployment import eventually
from tests.support.probe import hear, tell


def speak():
    print("first", flush=True)
    tell("running")
    hear("go")
    print("second", flush=True)
    hear("end")


def test_one_browser_reads_two_dashboards_and_can_change_neither(plex):
    plex.rayplex("cluster", "create", "second", "--workers=0", "--wait")
    admin, program = plex.user("ada", "admin"), plex.start(speak)
    program.hear("running")
    try:
        with httpx.Client(follow_redirects=True, trust_env=False, timeout=30) as browser:
            links = [admin.of_cluster(name).get_dashboard_link() for name in ("default", "second")]
            first, second = (link.partition("?")[0] for link in links)
            assert httpx.URL(first).port != httpx.URL(plex.server).port
            assert browser.get(first).status_code == 401
            page = browser.get(links[0]).raise_for_status()
            assert [browser.get(each).status_code for each in (links[0], second, links[1])] == [401, 401, 200]

            script = browser.get(first + re.search(r'src="\./(static/js/main[^"]+)"', page.text)[1])
            assert "javascript" in script.raise_for_status().headers["content-type"]
            (job,) = (
                each
                for each in browser.get(first + "api/jobs/").json()
                if (each["submission_id"] or "").startswith(program.id)
            )
            assert browser.get(second + "api/jobs/").json() == []

            cookie = {"cookie": browser.build_request("GET", first).headers["cookie"]}
            tail = f"{first.replace('http', 'ws', 1)}api/jobs/{job['submission_id']}/logs/tail"
            query = {"submission_id": job["submission_id"], "node_id": job["driver_node_id"], "lines": -1}
            with (
                connect(tail, additional_headers=cookie, proxy=None) as socket,
                browser.stream("GET", first + "api/v0/logs/stream", params=query) as stream,
            ):
                assert stream.is_success, stream.read()
                assert "sandbox" in stream.headers["content-security-policy"]
                program.tell("go")
                assert any("second" in text for text in stream.iter_text())
                eventually(lambda: "second" in socket.recv(30))
            with pytest.raises(InvalidStatus):
                connect(tail, additional_headers={**cookie, "origin": "http://elsewhere.test"}, proxy=None)

            assert browser.post(first + "api/jobs/", json={"entrypoint": "true"}).status_code == 405
            for path in (
                "worker/traceback?pid=1&ip=127.0.0.1",
                "api/packages/gcs/x.zip",
                "static/%2e%2e/%2e%2e/tags/clear",
            ):
                assert browser.get(first + path).status_code == 403
            admin.revoke_token(admin.list_tokens()[0].id)
            assert {browser.get(each).status_code for each in (first, second + "api/jobs/")} == {401}
    finally:
        plex.rayplex("cluster", "delete", "second", "--yes", "--wait")
