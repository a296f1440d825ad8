"""What a page of another origin can have a signed-in browser send: its cookie, a form, and no header of its own."""

import pytest
from playwright.sync_api import sync_playwright

from tests.support.chromium import launch
from tests.support.programs import require
from tests.tenancy import access_table as table
from tests.tenancy.site import FROM_THE_PAGE

ELSEWHERE = {"origin": "http://elsewhere.test"}


def urls(site, chosen):
    return [(route, site.filled(site.routes[route][0][1])) for route in table.ACCESS if chosen(route)]


@pytest.fixture
def browser(site):
    """A server admin's. The test fails if anything has been changed through it."""
    before = site.server.client.read_audit_log(whole_server=True, limit=1)
    yield site.browsers["server admin"]
    assert site.server.client.read_audit_log(whole_server=True, limit=1) == before


def test_no_action_of_the_console_takes_a_form_from_another_page(site, browser):
    for route, url in urls(site, lambda route: route.startswith("POST /console")):
        form = {**(site.body_of(route) or {}), "token": site.server.token}
        for headers in ({}, ELSEWHERE, {"origin": site.server.dashboards, "sec-fetch-site": "same-site"}):
            answer = browser.post(url, data=form, headers=headers)
            assert (route, answer.status_code, answer.headers.get("set-cookie")) == (route, 403, None)


def test_no_other_origin_is_allowed_to_add_a_header_or_to_read(site, browser):
    asking = {**ELSEWHERE, "access-control-request-method": "POST", "access-control-request-headers": "*"}
    for route, url in urls(site, lambda route: True):
        for answer in (browser.options(url, headers=asking), browser.get(url, headers=ELSEWHERE)):
            assert not [name for name in answer.headers if name.startswith("access-control-")], route


def test_no_page_can_be_framed_or_run_a_script_from_elsewhere(site, browser):
    for route, url in urls(site, lambda route: route.startswith("GET /console")):
        policy = browser.get(url).headers["content-security-policy"].split("; ")
        assert {"frame-ancestors 'none'", "script-src 'self'"} <= set(policy), route


def test_the_consoles_cookie_opens_nothing_else(site, browser):
    def needs_a_token(route):
        return " /console" not in route and table.ANYONE < table.declared(route)[0] < table.SIGNED

    for route, url in urls(site, needs_a_token):
        method = route.split()[0].replace("SOCKET", "GET")
        assert (route, browser.request(method, url, json=site.body_of(route)).status_code) == (route, 401)


def test_the_cookie_is_kept_from_scripts_and_other_sites_and_is_not_the_token(site):
    browser, token = site.server.session(None), site.server.token
    answer = browser.post("/console/sign-in?next=//elsewhere.test", data={"token": token}, headers=FROM_THE_PAGE)
    assert {"HttpOnly", "SameSite=lax", "Path=/console"} <= set(answer.headers["set-cookie"].split("; "))
    assert (token in answer.headers["set-cookie"], answer.json()["location"]) == (False, "/console/")


def test_in_a_browser_a_page_on_another_port_cannot_act_as_the_user(site):
    """Browsers send cookies to every port of a host, which is where Ray's dashboards and Serve's applications are."""
    admin, chromium = site.server.client, require("chromium")
    make_tokens = """async (url) => {
        const request = {method: "POST", credentials: "include", body: new URLSearchParams({label: location.port})};
        await fetch(url, {...request, mode: "no-cors"}).catch(() => {});
        await fetch(url, {...request, headers: {"x-rayplex-console": "action"}}).catch(() => {});
    }"""
    with sync_playwright() as playwright:
        page = launch(playwright, chromium).new_page()
        for origin in (admin.get_console_link(), f"{site.server.agent}/detached"):
            page.goto(origin)
            page.evaluate(make_tokens, f"{site.server.server}/console/w/default/admin/tokens")
    assert [each.label for each in admin.list_tokens() if each.label.isdigit()] == [site.server.server.split(":")[-1]]
