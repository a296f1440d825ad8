"""What forms store, and how they refuse."""

import io
import os
import zipfile
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from rayplex.client import Client
from rayplex.core.names import PRIMARY
from tests.console.site import SPEC
from tests.console.steps import choose, click, error_of, fill, go_to, row


@pytest.fixture(scope="module")
def admin(site):
    return site.signed_in(site.client)


def zipped(*names):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "")
    return content.getvalue()


def upload(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def test_each_error_is_beside_its_field_and_the_input_is_kept(site, visit):
    page = visit(site.client, "new-cluster")
    page.get_by_label("Autoscaling").check()
    expect(page.get_by_label("Worker Count")).to_be_hidden()
    fill(page, Name="Big_One", Ray_Version="1.0.0", Worker_Memory="4", Minimum_Workers=3, Maximum_Workers=2)
    click(page, "Create")
    causes = {"Name": "lowercase", "Ray Version": "only its own", "Worker Memory": "unit", "Maximum Workers": "below"}
    for label, cause in causes.items():
        expect(error_of(page, label)).to_contain_text(cause)
    expect(page.get_by_label("Name", exact=True)).to_be_focused()
    expect(page.get_by_label("Name", exact=True)).to_have_value("Big_One")

    fill(page, Name="stopped", Ray_Version="", Worker_Memory=" 4 GiB ", Maximum_Workers=5)
    click(page, "Create")
    expect(page.locator(".error")).to_have_text(["The cluster stopped already exists in the workspace default."])
    fill(page, Name="big-one")
    click(page, "Add a worker group")
    page.get_by_label("Node type").last.fill("gpu")
    page.get_by_label("GPU / Worker").last.fill("2")
    click(page, "Create")
    expect(row(page, "big-one")).to_contain_text("-gpu")
    plain, gpu = site.client.of_cluster("big-one").get_cluster().spec.worker_groups
    assert (plain.count, plain.max_count, plain.memory, gpu.resources) == (3, 5, 4 * 2**30, {"GPU": 2})


@pytest.mark.parametrize(
    ("action", "form", "field", "opening"),
    [
        ("submit_job", {"virtual_cluster_id": "ads"}, "replica_sets", "ads is divisible"),
        ("submit_job", {"cpus": "1", "gpus": "9"}, "gpus", "The job asks for"),
        ("submit_job", {"secrets": "MISSING"}, "secrets", "The secret MISSING does not exist"),
        ("publish_task", {"virtual_cluster_id": "search", "replica_sets": "a=1"}, "replica_sets", "search is indiv"),
        ("publish_task", {"secrets": "MISSING"}, "secrets", "The secret MISSING does not exist"),
        ("create_virtual_cluster", {"types": "a", "count.a": "9"}, "count.a", "Not enough nodes"),
    ],
)
def test_what_the_cluster_cannot_give_is_refused_at_its_field(site, admin, action, form, field, opening):
    valid = {"name": "new", "entrypoint": "true", "cluster": site.uid, "source": "editor", "filename": "a", "code": "1"}
    errors = site.errors(admin, action, valid | form)
    assert {name: message[: len(opening)] for name, message in errors.items()} == {field: opening}
    assert PRIMARY not in errors[field]


def test_a_form_that_is_saved_untouched_changes_nothing(site, visit):
    def stored():
        tasks = (replace(each, version=0, versions=[], published_ms=0) for each in site.client.list_tasks())
        return site.client.of_cluster("stopped").get_cluster().spec, list(tasks)

    site.people["ann"].update_task("report", runtime_env={"env_vars": {"N": "1"}}, rayjob_config={"backoffLimit": 2})
    before, page = stored(), visit(site.client, "clusters/stopped/edit")
    click(page, "Save")
    expect(page.get_by_text("Saved.")).to_be_visible()
    for task in ("train", "report"):
        page.goto(site.url("configuration", task=task))
        click(page, "Update")
        expect(page.get_by_text("Published version")).to_be_visible()
    assert stored() == before


def test_a_new_version_cannot_keep_an_entrypoint_whose_script_it_lacks(site, admin):
    site.client.publish_task("renamed", site.script, target=SPEC)
    form = {"source": "upload", "entrypoint": "python train.py --fast", "revision": "1"}
    files = {"files": ("project.zip", zipped("project/fit.py", "project/old/train.py"))}
    assert "no train.py" in site.errors(admin, "publish_version", form, files, task="renamed")["entrypoint"]
    assert site.errors(admin, "publish_version", form | {"entrypoint": ""}, files, task="renamed") == {}
    assert site.client.get_task("renamed").entrypoint == "python fit.py"


def test_the_editor_indents_and_the_check_shows_findings_before_publishing(site, visit):
    page = visit(site.people["bob"], "new-task")
    expect(page.get_by_label("Cluster", exact=True).locator("option")).to_have_text(["Select a cluster", "default"])
    page.get_by_label("Cluster", exact=True).select_option(label="default")
    page.get_by_label("Python code").press_sequentially("import ray\n@ray.remote(num_gpus=1)\ndef f():\npass")
    click(page, "Check")
    expect(page.locator("#answer")).to_contain_text("main.py, line 2 never-fits")
    fill(
        page,
        Name="train",
        RayJob_configuration="ttlSecondsAfterFinished: 60",
        Runtime_Env="env_vars: [",
        Cron_expression="often",
    )
    click(page, "Publish")
    causes = {
        "Name": "exists",
        "RayJob configuration": "ttlSeconds",
        "Runtime Env": "line 1",
        "Cron expression": "often",
    }
    for label, cause in causes.items():
        expect(error_of(page, label)).to_contain_text(cause)
    fill(page, Name="typed", RayJob_configuration="", Runtime_Env='{\n\t"env_vars": {"A": "b"}}', Cron_expression="")
    click(page, "Publish")
    expect(page.locator("#findings")).to_contain_text("never-fits")
    click(page, "New version")
    expect(page.get_by_label("Python code")).to_have_value("import ray\n@ray.remote(num_gpus=1)\ndef f():\n    pass")
    page.get_by_label("Python code").fill("import ray")
    click(page, "Check")
    expect(page.locator("#answer")).to_contain_text("found no use")
    click(page, "Publish")
    expect(page.locator("#findings")).to_contain_text("found no use")
    assert site.client.get_task("typed").runtime_env == {"env_vars": {"A": "b"}}


def test_a_file_that_was_saved_again_after_it_was_chosen_is_asked_for_again(site, visit, tmp_path):
    page = visit(site.client, "tasks/train/code")
    (script := tmp_path / "train.py").write_text("import ray")
    os.utime(script, (1, 1))
    page.get_by_role("radio", name="Upload").check()
    page.get_by_label("Files").set_input_files(script)
    click(page, "Check")
    expect(page.locator("#answer")).to_contain_text("found no use")
    script.write_text("import ray\n@ray.remote(num_gpus=1)\ndef f(): pass")
    click(page, "Check")
    expect(error_of(page, "Files")).to_contain_text("train.py has changed")
    page.get_by_label("Files").set_input_files(script)
    click(page, "Check")
    expect(page.locator("#answer")).to_contain_text("never-fits")


def test_a_task_changes_its_mode_and_its_archives(site, visit):
    site.client.publish_task("moving", site.script, target=SPEC)
    page = visit(site.client, "tasks/moving/configuration")
    expect(page.get_by_label("Worker CPU").first).to_be_editable()
    page.get_by_role("radio", name="Standalone").check()
    expect(page.get_by_role("textbox", name="Worker CPU")).to_have_count(0)
    page.get_by_label("Cluster", exact=True).select_option(label="default")
    page.get_by_label("Virtual cluster").select_option("search")
    page.get_by_label("Python Archives").set_input_files(upload("library.zip", b"not a zip file"))
    click(page, "Update")
    expect(error_of(page, "Python Archives")).to_contain_text("cannot be read")
    page.get_by_label("Python Archives").set_input_files(upload("library.whl", zipped("library/__init__.py")))
    click(page, "Update")
    expect(page.get_by_text("Published version 2")).to_be_visible()
    task = site.client.get_task("moving")
    assert (task.cluster, task.virtual_cluster_id, task.archives) == ("default", "search", ["library.whl"])


def test_a_drain_of_chosen_nodes_leaves_the_others(site, visit):
    page = visit(site.client, "clusters/default/virtual-clusters/ads/drain")
    page.get_by_role("radio", name="Chosen nodes").check()
    click(page, "Drain")
    expect(page.locator(".error")).to_have_text(["Choose at least one node."])
    chosen, other = (each.get_attribute("value") for each in page.get_by_role("checkbox").all())
    page.get_by_role("checkbox").first.check()
    click(page, "Drain")
    # ads may borrow a third node for its queued job meanwhile, so the nodes are not counted.
    ads = page.get_by_role("group", name="ads")
    expect(ads.locator(f"#node-{chosen}")).to_contain_text("Draining")
    expect(ads.locator(f"#node-{other}")).to_contain_text("Busy")


def test_a_cluster_whose_task_was_deleted_is_an_orphan_and_can_be_cleaned_up(site, visit):
    site.client.publish_task("kept", site.script, target=SPEC, rayjob_config={"shutdownAfterJobFinishes": False})
    name = site.client.wait_for_run("kept", site.client.run_task("kept").number, 60).cluster
    page = visit(site.client, "tasks/kept/delete")
    click(page, "Delete")
    expect(page.get_by_text("Deleted kept")).to_be_visible()
    page.goto(site.url("clusters", type="rayjob-managed"))
    expect(row(page, name)).to_contain_text("Orphaned cluster")
    click(row(page, name), "Clean Up Resources")
    click(page, "Clean Up Resources")
    expect(row(page, site.managed)).to_be_visible()
    expect(row(page, name)).to_have_count(0)


def test_an_admin_sets_up_a_workspace_and_a_user_and_takes_them_away(site, visit):
    page = visit(site.client)
    go_to(page, "Admin")
    click(page, "Create Workspace")
    fill(page, Name="vision", GPUs=4)
    click(page, "Create")
    click(row(page, "vision"), "Edit")
    fill(page, Memory="64Gi")
    click(page, "Save")
    expect(row(page, "vision")).to_contain_text("64Gi")
    click(page, "Users")
    click(page, "Create User")
    fill(page, Name="carol")
    click(page, "Create")
    carol = Client(site.endpoint, page.get_by_label("New token").input_value())
    assert carol.whoami().roles == {"vision": "member"}
    click(page, "Users")
    click(row(page, "carol"), "Change role")
    page.get_by_label("Role", exact=True).select_option("viewer")
    click(page, "Save")
    expect(row(page, "carol")).to_contain_text("viewer")
    click(page, "Tokens")
    fill(page, Label="For CI", User="carol")
    click(page, "Create Token")
    click(page.get_by_role("row", name="For CI"), "Revoke")
    click(page, "Revoke")
    click(page, "Audit log")
    expect(page.get_by_role("row", name="user.role")).to_contain_text("role: viewer")
    assert [each.label for each in carol.list_tokens()] == ["First token"]
    click(page, "Users")
    click(row(page, "carol"), "Delete")
    click(page, "Delete")
    click(page, "Workspaces")
    expect(row(page, "default").get_by_role("button", name="Delete")).to_be_disabled()
    click(row(page, "vision"), "Delete")
    click(page, "Delete")
    expect(page.get_by_text("Deleted vision")).to_be_visible()
    expect(page.get_by_label("Workspace", exact=True).locator("option")).to_have_text(["default", "research"])
    assert "carol" not in [each.name for each in site.client.list_users()]
    choose(page, "Workspace", "research")
    go_to(page, "Clusters")
    expect(page.get_by_text("No Standalone clusters yet")).to_be_visible()
