"""Every page and action of the console, tried by every kind of visitor; and how a session begins and ends."""

import pytest

from rayplex.client import Client
from tests.console.site import ENDPOINTS, FROM_THE_PAGE
from tests.support.deployment import eventually

VISITORS = [None, "outsider", "viewer", "bob", "ann", "boss"]
"""Each may do all that the one before may. The job, the task and the token are ann's, and boss is an admin."""
LEAST = {
    None: "root sign_in present_token sign_out",
    "outsider": "home",
    "bob": "publish_task start_run submit_job",
    "ann": "publish_version update_task delete_task stop_run resume_run clean_up stop_job reprioritise hold_job "
    "confirm_revoke revoke_token",
    "boss": "create_cluster save_cluster start_cluster stop_cluster delete_cluster create_virtual_cluster resize drain "
    "remove_virtual_cluster save_workspace role_form set_role audit_log",
    "server admin": "create_workspace delete_workspace create_user confirm_delete_user delete_user",
    "viewer": "create_token",
}
"""A page that is not named is for viewers."""
LEAST_FOR = {name: visitor for visitor, names in LEAST.items() for name in names.split()}


@pytest.fixture(scope="module")
def browsers(site):
    return {name: site.signed_in(site.people.get(name)) for name in VISITORS}


def test_every_action_says_who_may_take_it():
    assert {name for name, each in ENDPOINTS.items() if each.method == "POST"} <= LEAST_FOR.keys() <= ENDPOINTS.keys()


def test_nobody_below_the_least_role_gets_in_or_changes_anything(site, browsers):
    uids, before = {each.name: each.uid for each in site.client.list_clusters()}, site.client.read_audit_log()
    for name, endpoint in ENDPOINTS.items():
        least = LEAST_FOR.get(name, "viewer")
        form = {"uid": uids[site.managed if name == "clean_up" else "stopped"], "name": "new", "priority": "1"}
        for visitor in VISITORS[: VISITORS.index(least)] if least in VISITORS else VISITORS:
            answer = browsers[visitor].request(endpoint.method, site.url(name), data=form, headers=FROM_THE_PAGE)
            # Another user's token is not even known to exist.
            refusal = 401 if visitor is None else 404 if "revoke" in name and visitor != "outsider" else 403
            assert answer.status_code == refusal, f"{visitor}: {name}: {answer.text}"
        if endpoint.method == "GET" and least in VISITORS:
            assert browsers[least].get(site.url(name)).status_code in (200, 303), name
    assert site.client.read_audit_log() == before


def test_a_request_that_another_site_could_have_made_is_refused(site, browsers):
    for name in (name for name, each in ENDPOINTS.items() if each.method == "POST"):
        assert "own page" in browsers["boss"].post(site.url(name), data={"held": ""}).text, name
    preflight = browsers["boss"].options(site.url("hold_job"), headers={"origin": site.dashboards})
    assert "access-control-allow-origin" not in preflight.headers
    assert (
        "default-src 'none'; script-src 'self'"
        in browsers["boss"].get(site.url("jobs")).headers["content-security-policy"]
    )
    assert browsers["boss"].get(f"{site.dashboards}/console/").status_code == 404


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
