"""Sessions, unfit forms and limited teams. `tests/tenancy` tries each route of the console with each role."""

import pytest

from rayplex.client import Client
from tests.console.site import ENDPOINTS, FROM_THE_PAGE
from tests.support.deployment import eventually


@pytest.fixture(scope="module")
def browsers(site):
    return {name: site.signed_in(site.people[name]) for name in ("ann", "bob")}


def test_the_printed_link_works_once(site):
    link = site.rayplex("console", "--print-url").stdout.strip()
    first, second = site.signed_in(None), site.signed_in(None)
    assert site.token not in link
    assert first.get(link, follow_redirects=True).url.path == "/console/w/default/clusters"
    assert "has been used" in second.get(link).text
    assert second.get(site.server, follow_redirects=True).url.path == "/console/sign-in"


def test_signing_in_behind_a_proxy_gives_a_secure_cookie_and_stays_on_the_console(site):
    answer = site.signed_in(None).post(
        site.url("sign_in", next="//elsewhere.example/"),
        data={"token": f" {site.token}\r\n"},
        headers={**FROM_THE_PAGE, "host": "rayplex.example", "origin": "https://rayplex.example"},
    )
    assert answer.json()["location"] == "/console/"
    assert {"Secure", "HttpOnly", "Path=/console"} <= set(answer.headers["set-cookie"].split("; "))
    assert site.token not in answer.headers["set-cookie"]


@pytest.mark.parametrize(
    ("form", "status"), [({"label": "x" * 2**21}, 413), ({"label": "a\0b"}, 400), ({"label": "x" * 201}, 400)]
)
def test_an_unfit_form_is_refused(site, browsers, form, status):
    assert browsers["ann"].post(site.url("create_token"), data=form, headers=FROM_THE_PAGE).status_code == status


def test_the_jobs_of_a_limited_team_are_on_no_page_of_others(site, browsers):
    site.client.create_virtual_cluster("lab", {"a": 1}, divisible=True, policy={"users": ["ann"]})
    for name, within in (("secret-1", "lab"), ("secret-2", "lab")):
        site.people["ann"].submit_job("sleep 900", submission_id=name, virtual_cluster_id=within, replica_sets={"a": 1})
    eventually(lambda: site.client.get_job("secret-1").status == "RUNNING")

    def naming(browser):
        pages = (name for name, each in ENDPOINTS.items() if each.method == "GET")
        urls = {
            name: site.url(name, **({"virtual_cluster": "lab"} if "virtual" in ENDPOINTS[name].path else {}))
            for name in pages
        }
        urls["stop"] = site.url("confirm_stop", cluster="default")
        return {name for name, url in urls.items() if "secret-" in browser.get(url).text}

    assert naming(browsers["ann"]) >= {"jobs", "job_history", "timeline", "virtual_clusters", "drain_form", "stop"}
    assert naming(browsers["bob"]) == set()


def test_a_session_ends_with_its_token(site):
    token = site.client.create_token("bob")
    browser = site.signed_in(Client(site.endpoint, token.token))
    assert browser.get(site.url("clusters")).status_code == 200
    site.client.revoke_token(token.id)
    assert browser.get(site.url("clusters")).headers["location"].startswith("/console/sign-in?next=")
