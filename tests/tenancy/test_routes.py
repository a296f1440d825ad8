"""Every route that a running server has, tried by every kind of caller."""

import pytest

from tests.tenancy import access_table as table


def test_every_route_is_declared(site):
    assert sorted(site.routes) == sorted(table.ACCESS), "Each route needs one line in access_table.py."


@pytest.mark.parametrize("route", table.ACCESS)
def test_a_route_lets_in_whom_it_should_and_nobody_else(site, route):
    least, body = table.declared(route)[0], site.body_of(route)
    for method, url in site.routes[route]:
        for caller, (level, _) in site.callers.items():
            status, text = site.ask(caller, method, url, body)
            context = f"{caller}: {method} {url} gave {status} {text}"
            if level < least:
                # Another user's token is not even known to exist.
                refusals = (
                    [401]
                    if level == table.ANYONE and least != table.SIGNED
                    else [403, 404]
                    if "{token" in route
                    else [403]
                )
                assert status in refusals, context
            else:
                assert status not in (401, 403, 500), context
            assert not [each for each in site.secrets if each in text], context
            assert level >= table.VIEWER or "private" not in text.lower(), context
            if level >= least and not route.startswith(("GET", "SOCKET", "MOUNT")):
                site.furnish()


def test_no_route_shows_a_limited_teams_job_to_another_member(site):
    reads = [each for route in table.ACCESS if route.startswith(("GET", "SOCKET")) for each in site.routes[route]]

    def showing():
        answers = {url: site.ask("member", method, url, None) for method, url in reads}
        return [
            url for url, (status, text) in answers.items() if status < 300 and "private-job" in site.filled(url) + text
        ]

    assert len(showing()) > 10
    site.server.client.configure_virtual_cluster("private-team", {"users": ["private-owner"]})
    try:
        assert showing() == []
    finally:
        site.server.client.configure_virtual_cluster("private-team", {"users": None})


def test_the_home_is_private_and_has_no_token_but_its_own(site):
    home = site.server.home
    assert [each.name for each in (home, *home.iterdir()) if each.stat().st_mode & 0o077] == []
    stored = b"".join(each.read_bytes() for each in home.rglob("*") if each.is_file() and each.name != "token")
    assert [each for each in site.secrets if each.encode() in stored] == [site.server.agent_token]


def test_no_token_or_secret_has_reached_the_log(site):
    log = site.server.log.read_text()
    assert not [each for each in site.secrets if each in log]
