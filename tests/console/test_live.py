"""Open pages and half-filled forms, while things change under them."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from rayplex.client import Client
from tests.console.site import MARKUP, SPEC
from tests.console.steps import click, error_of, row


def test_an_update_keeps_the_input_focus_selection_and_scroll(site, visit):
    page = visit(site.client, "clusters/default/jobs", viewport={"width": 1440, "height": 500})
    priority = page.get_by_label("Priority of third")
    priority.fill("42")
    row(page, "markup").locator(".command").evaluate("node => getSelection().selectAllChildren(node)")
    page.evaluate("scrollTo(0, 120)")
    site.client.submit_job("sleep 1", submission_id="later", hold=True)
    expect(row(page, "later")).to_be_attached()
    assert page.evaluate("[scrollY, String(getSelection())]") == [120, MARKUP]

    priority.focus()
    site.client.submit_job(
        "sleep 900", submission_id="urgent", virtual_cluster_id="ads", replica_sets={"a": 1}, priority=9
    )
    expect(page.locator("#queue tbody tr").first).to_contain_text("urgent")
    expect(priority).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#queue tbody tr").first).to_contain_text("third")
    assert site.client.get_job("third").priority == 42
    click(row(page, "third"), "Hold")
    expect(row(page, "third")).to_contain_text("Held")
    click(row(page, "third"), "Release")
    expect(page.locator("#queue tbody tr").first).to_contain_text("Queued for nodes")


def test_a_half_filled_form_outlives_a_restart_of_the_server(site, visit):
    page = visit(site.client, "clusters/default/new-job")
    page.get_by_label("Entrypoint").fill("sleep 900")
    page.get_by_label("Submission id").fill("patient")
    page.get_by_label("Virtual cluster").select_option("search")
    site.running.kill()
    expect(page.get_by_text("The server cannot be reached")).to_be_visible()
    click(page, "Submit")
    expect(page.get_by_role("alert")).to_contain_text("The server did not answer")
    site.restart()
    site.client.create_virtual_cluster("newcomer", {})
    expect(page.get_by_label("Virtual cluster")).to_contain_text("newcomer")
    expect(page.get_by_text("The server cannot be reached")).to_be_hidden()
    click(page, "Submit")
    expect(page.get_by_role("heading", name="patient")).to_be_visible()
    assert site.client.get_job("patient").virtual_cluster_id == "search"


def test_a_choice_that_goes_away_is_not_swapped_for_another(site, visit):
    site.client.create_virtual_cluster("fleeting", {})
    page = visit(site.client, "clusters/default/new-job")
    page.get_by_label("Entrypoint").fill("sleep 1")
    page.get_by_label("Virtual cluster").select_option("fleeting")
    site.client.remove_virtual_cluster("fleeting")
    expect(page.get_by_label("Virtual cluster")).to_contain_text("fleeting (not available)")
    click(page, "Submit")
    expect(page.get_by_role("alert")).to_contain_text("fleeting does not exist")


def test_a_page_that_was_open_before_its_token_was_revoked_can_do_nothing(site, visit):
    token = site.client.create_token("boss")
    page = visit(Client(site.endpoint, token.token), "clusters/default/jobs/first/stop")
    site.client.revoke_token(token.id)
    expect(page.get_by_text("You are signed out")).to_be_visible()
    click(page, "Stop")
    expect(page.get_by_role("alert")).to_contain_text("has been revoked")
    assert site.client.get_job("first").status == "RUNNING"


def test_a_conflicting_resize_is_shown_and_never_overwritten(site, visit):
    site.client.create_virtual_cluster("contested", {})
    page = visit(site.client, "clusters/default/virtual-clusters/contested/resize")
    page.get_by_label("Borrow up to").fill("2")
    for most in (3, 4):
        site.client.configure_virtual_cluster("contested", {"max_nodes": most})
        expect(page.locator("#conflict")).to_contain_text(f"borrows up to {most}")
        click(page, "Resize")
        expect(page.get_by_role("alert")).to_contain_text("nothing was saved")
        assert site.client.get_virtual_cluster("contested").policy == {"max_nodes": most}
        page.get_by_label("Go ahead with my values").check()
    click(page, "Resize")
    expect(page.get_by_role("group", name="contested")).to_contain_text("borrows up to 2 nodes")


@pytest.mark.parametrize(
    ("path", "change", "button"),
    [
        ("clusters/stopped/edit", lambda it: it.of_cluster("stopped").edit_cluster(replace(SPEC, image="a:1")), "Save"),
        ("admin/settings", lambda it: it.update_workspace(max_gpus=64), "Save"),
        ("tasks/report/configuration", lambda it: it.update_task("report", runtime_env={"pip": ["six"]}), "Update"),
    ],
    ids=["cluster", "workspace", "task"],
)
def test_a_form_undoes_the_change_of_someone_else_only_when_told_to(site, visit, path, change, button):
    page = visit(site.client, path)
    change(site.client)
    click(page, button)
    expect(page.get_by_role("alert")).to_contain_text("nothing was saved")
    page.get_by_label("Go ahead with my values").check()
    click(page, button)
    expect(page.locator(".toast.good")).to_be_visible()


def test_a_log_grows_in_place_and_can_be_searched_to_its_start(site, visit):
    site.write_log("second", b"needle at the start\n" + b"filler\n" * 100_000)
    page = visit(site.client, "clusters/default/jobs/second")
    log = page.get_by_role("log")
    expect(log).not_to_contain_text("needle")
    site.write_log("second", b"followed\n")
    expect(log).to_contain_text("followed")
    assert log.evaluate("log => log.scrollHeight - log.scrollTop - log.clientHeight") < 2
    expect(log).to_be_in_viewport(ratio=1)
    log.evaluate("log => log.scrollTo(0, 100)")
    site.write_log("second", b"burst\n" * 100_000 + MARKUP.encode())
    expect(log).to_contain_text(MARKUP)
    expect(log).to_contain_text("came too fast")
    assert log.evaluate("log => log.scrollTop") == 100

    page.get_by_role("searchbox").fill("NEEDLE")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Line 1").click()
    expect(log).to_contain_text("needle at the start")


def test_a_page_that_had_no_cluster_to_show_fills_when_there_is_one(site, visit):
    page = visit(site.client)
    page.goto(site.url("choose_jobs", workspace="research"))
    expect(page.get_by_text("This page fills once it has one")).to_be_visible()
    site.client.of_cluster("first", "research").create_cluster(SPEC)
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()


def test_a_keyboard_reaches_the_reason_for_an_impossible_action(site, visit):
    page = visit(site.people["viewer"])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Create Ray Cluster")).to_be_focused()
    expect(page.get_by_role("tooltip")).to_contain_text("takes the role admin")


def test_a_keyboard_passes_over_the_choices_of_a_selector_without_leaving_the_page(site, visit):
    page = visit(site.client, "usage")
    page.get_by_label("Period").focus()
    for key in ("ArrowDown", "End"):
        page.keyboard.press(key)
        expect(page.locator("select:open")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page).to_have_url(site.url("usage", period="month"))


def test_signing_in_leads_to_the_page_that_was_asked_for_and_the_theme_is_kept(site, visit):
    page = visit(None)
    page.goto(site.url("usage", period="day"))
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(error_of(page, "Token")).to_contain_text("not valid")
    page.get_by_label("Token").fill(site.tokens["ann"])
    page.keyboard.press("Enter")
    expect(page.get_by_label("Period")).to_have_value("day")
    click(page, "Switch theme")
    click(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.goto(site.url("usage"))
    expect(page.get_by_label("Token")).to_be_visible()
