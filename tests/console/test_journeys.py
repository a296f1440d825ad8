"""The main journeys, in Chromium, against a real server and real Ray."""

import contextlib

from playwright.sync_api import expect

from rayplex.client import RayplexError
from tests.console.steps import click, fill, go_to, row

COUNTING = """
import time
import ray

@ray.remote
def square(number):
    return number * number

print("CPUs:", ray.init() and ray.cluster_resources()["CPU"], "<b>square:</b>", ray.get(square.remote(7)), flush=True)
"""


def status(page):
    return page.locator(".title .status")


@contextlib.contextmanager
def gone_afterwards(client):
    try:
        yield
    finally:
        for cluster in (client.of_cluster(each.name) for each in client.list_clusters() if each.name != "default"):
            with contextlib.suppress(RayplexError):
                cluster.clean_up_cluster() if cluster.get_cluster().task else cluster.delete_cluster()


def test_a_standalone_cluster_from_creation_to_deletion(plex, visit):
    page = visit(None)
    page.goto(plex.rayplex("console", "--print-url").stdout.strip())
    cluster = row(page, "nightly")
    with gone_afterwards(plex.client):
        click(page, "Create Ray Cluster")
        fill(page, Name="nightly", Worker_CPU=1, Worker_Count=1)
        click(page, "Create")
        expect(cluster).to_contain_text("READY")
        expect(cluster).to_contain_text("Ready 1 / Desired 1")
        cluster.get_by_role("button", name="Edit").focus()
        expect(page.get_by_role("tooltip")).to_contain_text("wait for SUSPENDED")
        with page.context.expect_page() as opened:
            click(cluster, "Open Dashboard")
        expect(opened.value).to_have_title("Ray Dashboard")
        opened.value.close()
        click(cluster, "Diagnostic Logs")
        expect(page.locator("#events")).to_contain_text("Ready.")
        expect(page.locator("#node-logs")).to_contain_text("head")

        go_to(page, "Tasks")
        click(page, "Publish Task")
        fill(page, Name="count", Python_code=COUNTING + "time.sleep(600)")
        page.get_by_label("Cluster", exact=True).select_option(label="nightly")
        expect(page.locator("#resources")).to_contain_text("current resources of nightly")
        click(page, "Publish")
        click(page, "Run")
        expect(page.get_by_role("log")).to_contain_text("CPUs: 1.0 <b>square:</b> 49")
        with page.expect_download() as download:
            click(page, "Download")
        assert "square:</b> 49" in download.value.path().read_text()

        go_to(page, "Clusters")
        click(cluster, "Stop")
        expect(page.locator("#impact li")).to_have_text([plex.client.get_run("count").submission_id, "count"])
        click(page, "Stop")
        expect(cluster).to_contain_text("SUSPENDED")
        audit = visit(plex.client, f"clusters/nightly/jobs/{plex.client.get_run('count').submission_id}/audit")
        expect(audit.locator("#notes")).to_contain_text("The cluster nightly is stopped")
        audit.close()
        click(cluster, "Edit")
        fill(page, Worker_CPU=3)
        click(page, "Save")
        click(page, "Start")
        expect(status(page)).to_have_text("READY")
        go_to(page, "Tasks")
        expect(row(page, "count")).to_contain_text("FAILED")
        click(row(page, "count"), "Run")
        expect(page.get_by_role("log")).to_contain_text("CPUs: 3.0")
        click(page, "Stop")
        click(page, "Stop")
        expect(status(page)).to_have_text("STOPPED")

        go_to(page, "Clusters")
        click(cluster, "Delete")
        expect(page.locator("#impact li")).to_have_text(["count"])
        click(page, "Delete")
        expect(row(page, "default")).to_be_visible()
        expect(cluster).to_have_count(0)
        go_to(page, "Tasks")
        expect(row(page, "count")).to_contain_text("Stale binding")
        click(row(page, "count"), "Task Resource Configuration")
        page.get_by_label("Cluster", exact=True).select_option(label="default")
        click(page, "Update")
        expect(page.get_by_role("button", name="Run")).to_be_enabled()


def test_a_managed_run_and_its_cleanup(plex, visit, tmp_path):
    (script := tmp_path / "my job.py").write_text(COUNTING, encoding="utf-8-sig", newline="\r\n")
    page = visit(plex.client, "new-task")
    with gone_afterwards(plex.client):
        page.get_by_role("radio", name="Upload").check()
        page.get_by_label("Files").set_input_files(script)
        page.get_by_role("radio", name="RayJob-managed").check()
        fill(page, Name="once", Worker_CPU=1)
        click(page, "Publish")
        click(page, "Run")
        expect(status(page)).to_have_text("SUCCEEDED")
        expect(page.locator("#facts")).to_contain_text("Cleanup due")
        run_url, cluster = page.url, row(page, plex.client.get_run("once").cluster)

        go_to(page, "Clusters")
        page.get_by_role("link", name="RayJob-managed").click()
        expect(cluster).to_contain_text("SUCCEEDED")
        click(cluster, "Clean Up Resources")
        expect(page.locator("#owner")).to_contain_text("once #1")
        click(page, "Clean Up Resources")
        expect(page.get_by_text("No RayJob-managed clusters")).to_be_visible()
        page.goto(run_url)
        expect(page.get_by_role("log")).to_contain_text("square:</b> 49")


def test_a_cluster_is_split_and_a_queued_job_starts(plex, visit, tmp_path):
    (script := tmp_path / "hold.py").write_text(COUNTING + "time.sleep(600)")
    page, queue = visit(plex.client), visit(plex.client, "jobs")
    team = page.get_by_role("group", name="ads", exact=True)
    go_to(page, "Virtual clusters")
    click(page, "Create Virtual Cluster")
    fill(page, Name="ads", Nodes_of_type_a=1)
    page.get_by_label("Divisible").check()
    click(page, "Create")
    expect(team.locator(".node")).to_have_count(1)

    for name in ("early", "late"):
        click(queue, "Submit Job")
        fill(queue, Entrypoint="python hold.py", Submission_id=name, Nodes_of_its_own="a=1")
        queue.get_by_label("Working directory").set_input_files(script)
        queue.get_by_label("Virtual cluster").select_option("ads")
        click(queue, "Submit")
        expect(queue.get_by_role("heading", name=name)).to_be_visible()
        go_to(queue, "Jobs")
    expect(row(queue, "late")).to_contain_text("lacks 1 of type a")
    expect(team).to_contain_text("1 queued")

    click(team, "Resize")
    fill(page, Borrow_up_to=2)
    click(page, "Resize")
    expect(row(queue, "late")).to_contain_text("RUNNING")
    expect(team.locator(".node.busy")).to_have_count(2)
    expect(team.locator(".node.borrowed")).to_have_count(1)

    click(queue, "Timeline")
    queue.get_by_role("link", name="Job late").click()
    expect(queue.get_by_role("log")).to_contain_text("49")
    click(queue, "Placement audit")
    expect(queue.get_by_role("row", name="square")).to_contain_text("inside")
    click(queue, "Stop")
    click(queue, "Stop")
    expect(status(queue)).to_have_text("STOPPED")

    click(team, "Drain")
    expect(page.locator("#impact li")).to_have_text(["early"])
    click(page, "Drain")
    expect(team.locator(".node.draining")).to_contain_text("early")
    plex.client.stop_job("early")
    expect(team).to_contain_text("No nodes")
    click(team, "Remove")
    click(page, "Remove")
    expect(page.get_by_text("The cluster is not divided yet")).to_be_visible()
    go_to(page, "Usage")
    expect(row(page, "ads")).to_be_visible()
