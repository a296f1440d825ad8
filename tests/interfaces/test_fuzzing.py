"""Schemathesis on the server's OpenAPI description: no request makes it fail, and it answers as described.

`RAYPLEX_FUZZ_EXAMPLES=300` makes a long run, with a new seed each time.
"""

import contextlib
import os
import re

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from rayplex.client import RayplexError
from tests.support.rayless import Rayless
from tests.tenancy.site import Site, shortened

LONG_RUN = int(os.environ.get("RAYPLEX_FUZZ_EXAMPLES", 0))
WAITS = ("wait", "follow")
# The server would dial or open what these hold, so they are never made up.
PLACES = re.compile(r"url|uri|address|host|server$|path|kube|context|backend")


def without_places(description):
    for model in description["components"]["schemas"].values():
        model["properties"] = {
            name: each for name, each in model.get("properties", {}).items() if not PLACES.search(name)
        }
        model["required"] = [name for name in model.get("required", ()) if name in model["properties"]]
    return description


def nearly_valid(valid, made_up):
    """Each made-up value alone in a valid body, since a wholly made-up one seldom passes the first check."""
    if isinstance(valid, dict) and isinstance(made_up, dict):
        for key, value in made_up.items():
            if not PLACES.search(key):
                yield from ({**valid, key: each} for each in (value, *nearly_valid(valid.get(key), value)))
    elif isinstance(valid, list) and isinstance(made_up, list) and valid and made_up:
        yield from ([each] for each in nearly_valid(valid[0], made_up[0]))


def fuzz(site, http, operation):
    route = f"{operation.method.upper()} {shortened(operation.path, proxied=False)}"
    existing, valid = site.server.server + site.filled(operation.path), site.body_of(route)
    failures = []

    @given(st.one_of(operation.as_strategy(mode) for mode in GenerationMode))
    @settings(
        max_examples=LONG_RUN or 4, derandomize=not LONG_RUN, phases=[Phase.generate], suppress_health_check=HealthCheck
    )
    def send(case):
        case.path_parameters.update(dict.fromkeys({"workspace", "cluster"} & set(case.path_parameters), "default"))
        made_up = case.as_transport_kwargs(site.server.server)
        made_up["params"] = {name: each for name, each in (made_up["params"] or {}).items() if name not in WAITS}
        changes = [{}, {"url": existing}]
        changes += ({"url": existing, "json": each} for each in nearly_valid(valid or {}, made_up.get("json")))
        for change in changes:
            with contextlib.suppress(requests.exceptions.InvalidHeader, requests.exceptions.InvalidJSONError):
                answer = http.request(**{**made_up, **change}, timeout=30)
                if answer.status_code in (401, 500):
                    failures.append(f"{answer.request.method} {answer.url} {str(answer.request.body)[:500]}")
                elif "url" in change and answer.headers.get("content-type") == "application/json":
                    case.validate_response(answer, checks=[status_code_conformance, response_schema_conformance])

    send()
    return failures[:3]


@pytest.mark.timeout(0 if LONG_RUN else 240)
def test_no_request_makes_the_server_fail(tmp_path):
    with Rayless(tmp_path) as server, requests.Session() as http:
        site, failures = Site(server), []
        http.trust_env, http.headers["authorization"] = False, f"Bearer {server.token}"
        description = without_places(http.get(f"{server.server}/api/v1/openapi.json").json())
        # It would make up tokens too, and get no further than the guard.
        del description["security"], description["components"]["securitySchemes"]
        for operation in schemathesis.openapi.from_dict(description).get_all_operations():
            failures += fuzz(site, http, operation.ok())
            # Made-up settings can leave no room for it.
            with contextlib.suppress(RayplexError, AssertionError):
                site.furnish()
        assert failures == [], server.log.read_text()[-5000:]
        assert "Traceback" not in server.log.read_text()

        # What was accepted must also load again.
        server.restart()
        assert server.client.list_jobs()
