"""ant-ray's HTTP API on the cluster endpoint."""

import pytest

from rayplex.core.names import PRIMARY


def post(plex, **body):
    return plex.http("POST", "/virtual_clusters", json=body)


def test_create_update_list_and_remove(plex):
    created = post(plex, virtualClusterId="team", divisible="TRUE", replicaSets={"a": 1, "b": 1}, revision=7).json()
    assert (created["result"], created["msg"]) == (True, "Virtual cluster created or updated.")
    assert created["data"]["revision"] > 2**53
    assert set(created["data"]["nodeInstances"]) == plex.nodes("team")
    assert {tuple(node) for node in created["data"]["nodeInstances"].values()} == {("hostname", "templateId")}

    revision = str(created["data"]["revision"])
    updated = post(plex, virtualClusterId="team", divisible=True, replicaSets={"a": 2}, revision=revision).json()[
        "data"
    ]
    assert [node["templateId"] for node in updated["nodeInstances"].values()] == ["a", "a"]
    nested = post(plex, virtualClusterId="sub", parentId="team", replicaSets={"a": 1}).json()["data"]
    plex.client.submit_job("sleep 600", replica_sets={"b": 1})

    assert plex.http("GET", "/virtual_clusters").json() == {
        "result": True,
        "msg": "All virtual clusters fetched.",
        "data": {
            "virtualClusters": [
                {**updated, "divisible": True, "isRemoved": False},
                {**nested, "virtualClusterId": "team##sub", "divisible": False, "isRemoved": False},
            ]
        },
    }
    assert plex.http("DELETE", "/virtual_clusters/team%23%23sub").json() == {
        "result": True,
        "msg": "Virtual cluster team##sub removed.",
        "data": {"virtualClusterId": "team##sub"},
    }


def test_the_state_api(plex):
    plex.create("one", {"a": 1})
    plex.create("two", {"a": 1})
    query = {
        "detail": "True",
        "limit": 1,
        "timeout": 24,
        "filter_keys": "divisible",
        "filter_predicates": "!=",
        "filter_values": "True",
    }
    reply = plex.http("GET", "/api/v0/vclusters", params=query).json()
    result = reply["data"]["result"]
    assert (reply["result"], reply["msg"]) == (True, "")
    assert (result["total"], result["num_after_truncation"], result["num_filtered"]) == (3, 3, 2)
    assert [set(row["undivided_nodes"]) for row in result["result"]] == [plex.nodes("one")]


@pytest.mark.parametrize(
    ("body", "status", "reason", "recommended"),
    [
        (
            {"virtualClusterId": "x", "replicaSets": {"a": 2, "b": 1}},
            409,
            "No enough nodes to add to the virtual cluster.",
            {"a": 1, "b": 1},
        ),
        ({"virtualClusterId": "team", "replicaSets": {}}, 409, "The revision (0) is expired, the latest revision", {}),
        ({"virtualClusterId": "x", "replicaSets": {"a": -1}}, 400, "Invalid request, the count of a", {}),
        (
            {"virtualClusterId": "x", "replicaSets": {"a": 1.5}},
            400,
            "Invalid request, replicaSets.a must be a whole",
            {},
        ),
        ({"virtualClusterId": "", "replicaSets": {}}, 400, "Invalid request, the virtual cluster id is empty", {}),
        (
            {"virtualClusterId": PRIMARY, "replicaSets": {}},
            400,
            "Invalid request, kPrimaryClusterID is the primary",
            {},
        ),
        ({"virtualClusterId": "team"}, 400, "Invalid request, replicaSets is missing", {}),
        (
            {"virtualClusterId": "x", "replicaSets": {}, "replica_set": {}},
            400,
            "Invalid request, replica_set is not a known key",
            {},
        ),
        (
            {"virtualClusterId": "x", "replicaSets": {}, "parentId": "nobody"},
            404,
            "The virtual cluster nobody does not exist",
            {},
        ),
    ],
)
def test_failures_keep_the_envelope(plex, body, status, reason, recommended):
    plex.create("team", {"a": 1})
    before = plex.tree()
    response = post(plex, **body)
    assert (response.status_code, response.json()["result"]) == (status, False)
    opening, _, rest = response.json()["msg"].partition(": ")
    assert opening.startswith("Failed to create or update virtual cluster")
    assert rest.startswith(reason)
    assert response.json()["data"]["replicaSetsToRecommend"] == recommended
    assert plex.tree() == before


@pytest.mark.parametrize(
    "path", ["/virtual_clusters", "/api/jobs/", "/api/v1/workspaces/default/clusters/default/jobs"]
)
@pytest.mark.parametrize(
    ("content", "status"),
    [(b"{", 400), (b"", 400), (b"[]", 400), (b"\xff\xfe\xfd", 400), (b"[" * 100_000, 400), (b" " * 2_000_000, 413)],
    ids=["cut short", "empty", "a list", "not text", "deep", "large"],
)
def test_malformed_bodies_get_one_line(plex, path, content, status):
    response = plex.http("POST", path, content=content, headers={"content-type": "application/json"})
    assert response.status_code == status
    assert "\n" not in response.text
    assert len(response.text) < 400


def test_a_body_of_unstated_length_is_limited_too(plex):
    response = plex.http("POST", "/virtual_clusters", content=iter([b" " * 600_000] * 2))
    assert response.status_code == 413


def test_a_file_saved_on_windows_is_read_like_any_other(plex):
    content = '{\r\n"virtualClusterId": "team",\r\n"replicaSets": {"a": 1}\r\n}\r\n'.encode("utf-8-sig")
    assert plex.http("POST", "/virtual_clusters", content=content).status_code == 200
