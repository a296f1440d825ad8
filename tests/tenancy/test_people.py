"""Roles, limited virtual clusters, leads, tokens, quotas and the audit log."""

import json

import pytest

from rayplex.client import Binding, Client, ClusterSpec, ForbiddenError, NotFoundError, UnauthorizedError, WorkerGroup
from rayplex.core.names import PRIMARY
from tests.support.deployment import eventually


def forbidden(*actions):
    for action in actions:
        with pytest.raises(ForbiddenError):
            action()


def test_each_role_can_do_what_it_should_and_no_more(plex):
    viewer, member, other, admin = (plex.user(*each) for each in [("vi", "viewer"), ("me",), ("ot",), ("ad", "admin")])
    job = member.submit_job("sleep 600").submission_id
    assert (viewer.get_job(job).user, viewer.get_cluster().status) == ("me", "READY")
    forbidden(
        lambda: viewer.submit_job("true"),
        lambda: viewer.set_secret("A", "b"),
        lambda: other.stop_job(job),
        lambda: other.change_job(job, priority=1),
        lambda: member.create_virtual_cluster("team", {"a": 1}),
        lambda: member.apply_virtual_clusters({}),
        lambda: member.cordon("a-0"),
        lambda: member.of_cluster("new").create_cluster(ClusterSpec([WorkerGroup("a", 1, 1)])),
        lambda: member.scale_cluster(0, group="a"),
        lambda: member.set_role("me", "admin"),
        member.stop_cluster,
        member.delete_cluster,
        member.read_audit_log,
        lambda: admin.create_token("admin"),
        lambda: admin.create_user("root", {}, server_admin=True),
        lambda: admin.update_workspace(max_cpus=None),
    )
    assert admin.stop_job(job)
    admin.set_role("vi", None)
    forbidden(viewer.list_jobs)

    log = [(each.user, each.action, each.target) for each in admin.read_audit_log(limit=3)]
    assert log == [
        ("ad", "user.role", "vi"),
        ("ad", "job.stop", f"default/{job}"),
        ("me", "job.submit", f"default/{job}"),
    ]


def test_a_limited_virtual_clusters_jobs_do_not_exist_for_others(plex, tmp_path):
    ann, bob = plex.user("ann"), plex.user("bob")
    plex.rayplex("vcluster", "create", "--id=ads", '--replica-sets={"a": 1}', "--divisible", "--users=ann")
    (tmp_path / "main.py").write_text("print('private')")
    ann.publish_task("hush-task", tmp_path, target=Binding("default", "ads", {"a": 1}))
    ann.wait_for_run("hush-task", ann.run_task("hush-task").number, 60)
    ann.submit_job("sleep 600", virtual_cluster_id="ads", replica_sets={"a": 1}, submission_id="hush")
    eventually(lambda: ann.get_job("hush").status == "RUNNING")

    def nothing_shows():
        lists = (bob.list_jobs, bob.list_nodes, bob.list_tasks, bob.list_runs, bob.get_usage, bob.get_impact)
        assert "hush" not in str([bob.list_virtual_clusters(detail=True), *(each() for each in lists)])
        assert plex.http("GET", "/api/jobs/", headers={"authorization": f"Bearer {plex.tokens['bob']}"}).json() == []
        for action in (bob.get_job, bob.get_job_logs, bob.stop_job, bob.audit_job, bob.list_job_events, bob.reap_job):
            with pytest.raises(NotFoundError):
                action("hush")
        with pytest.raises(NotFoundError):
            list(bob.stream_run_logs("hush-task"))
        forbidden(bob.get_dashboard_link, bob.get_diagnostics)

    nothing_shows()
    forbidden(
        lambda: bob.submit_job("true", virtual_cluster_id="ads", replica_sets={"a": 1}),
        lambda: bob.list_virtual_cluster_events("ads"),
    )

    ann.stop_job("hush")
    ann.wait_for_job("hush", 60)
    plex.client.remove_virtual_cluster("ads")
    plex.create("ads", {"a": 1}, policy={"users": ["bob"]})
    nothing_shows()
    assert "hush" not in str(bob.list_virtual_cluster_events("ads"))
    assert "private" in "".join(ann.stream_run_logs("hush-task"))


def test_a_lead_administers_their_own_virtual_cluster_and_nothing_else(plex):
    lead, member = plex.user("lead"), plex.user("member")
    plex.create("mine", {"a": 2}, divisible=True, policy={"leads": ["lead"], "users": []})
    plex.create("theirs", {"b": 1})
    lead.configure_virtual_cluster("mine", {"users": ["member"], "max_running_jobs": 1})
    lead.create_virtual_cluster("sub", {"a": 1}, parent_id="mine")
    assert lead.stop_job(member.submit_job("true", virtual_cluster_id="mine##sub", hold=True).submission_id)
    lead.remove_virtual_cluster("mine##sub")
    forbidden(
        lambda: lead.update_virtual_cluster("mine", {"a": 2, "b": 1}),
        lambda: lead.configure_virtual_cluster("mine", {"max_nodes": 4}),
        lambda: lead.configure_virtual_cluster("theirs", {"max_running_jobs": 0}),
        lambda: lead.configure_virtual_cluster(PRIMARY, {"max_running_jobs": 0}),
        lambda: lead.drain_virtual_cluster("theirs"),
        lambda: lead.remove_virtual_cluster("mine"),
        lambda: lead.stop_job(member.submit_job("true", virtual_cluster_id="theirs", hold=True).submission_id),
    )


def test_tokens_are_shown_once_and_can_be_revoked(plex):
    token = plex.tokens["eve"] = plex.rayplex("user", "create", "eve", "--role", "viewer").stdout.strip()
    (listed,) = json.loads(plex.rayplex("token", "list", "--format", "json", RAYPLEX_TOKEN=token).stdout)
    assert (listed["user_name"], listed["token"]) == ("eve", None)
    plex.rayplex("token", "revoke", listed["id"])
    with pytest.raises(UnauthorizedError):
        Client(plex.endpoint, token).whoami()
    assert token.encode() not in b"".join(each.read_bytes() for each in plex.home.glob("rayplex.db*"))


def test_a_workspace_has_its_own_people_images_and_quotas(plex):
    def create(name, *flags):
        return plex.rayplex("cluster", "create", name, "--workspace=lab", "--min-workers=0", *flags, check=False)

    plex.rayplex("workspace", "create", "lab", "--gpu-image", "lab/gpu:1", "--max-cpus", "6")
    outsider = plex.user("outsider", "admin")
    forbidden(outsider.of_cluster("one", "lab").list_clusters)
    assert [each.name for each in outsider.list_workspaces()] == ["default"]
    try:
        assert "has max_cpus 6.0. This takes 8 CPU" in create("one", "--max-workers=4").stderr
        assert create("one", "--max-workers=2", "--worker-gpus=1").returncode == 0
        assert "running clusters have 4 CPU" in create("two", "--max-workers=2").stderr
        assert plex.client.of_cluster("one", "lab").get_cluster().image == "lab/gpu:1"
        assert "still has the cluster one" in plex.rayplex("workspace", "delete", "lab", "--yes", check=False).stderr
    finally:
        plex.rayplex("cluster", "delete", "one", "--workspace=lab", "--yes", "--wait")
        plex.rayplex("workspace", "delete", "lab", "--yes")
