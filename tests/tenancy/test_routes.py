"""Every route that a running server has, tried by every kind of caller."""

import contextlib
import io
import json
import re
import zipfile

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from rayplex.client import Client, ConflictError
from tests.support.deployment import eventually
from tests.support.rayless import Rayless
from tests.tenancy import access_table as table

SECRET = "the-secrets-value"
PEOPLE = {
    "outsider": (table.USER, {"elsewhere": "admin"}),
    "viewer": (table.VIEWER, {"default": "viewer", "elsewhere": "admin"}),
    "member": (table.MEMBER, {"default": "member"}),
    "private-owner": (table.OWNER, {"default": "member"}),
    "lady": (table.ADMIN, {"default": "admin"}),
}
LETTERS = {
    "C": r"/api/v1/workspaces/{workspace}/clusters/{cluster}",
    "T": r"/api/v1/workspaces/{workspace}/tasks/{task}",
    "W": r"/api/v1/workspaces/{workspace}",
    "E": r"/w/{workspace}/c/{cluster}(/v/{scope})?",
}


class Site:
    """A workspace with one of everything, and a caller of each kind."""

    def __init__(self, server):
        self.server, admin = server, server.client
        admin.of_cluster("default", "elsewhere").create_workspace()
        for name, (_, roles) in PEOPLE.items():
            admin.create_user(name, roles)
        admin.create_user("removed", {}, server_admin=True)
        revoked, removed = admin.create_token(), admin.create_token("removed")
        admin.revoke_token(revoked.id)
        admin.delete_user("removed")
        tokens = {name: (level, admin.create_token(name).token) for name, (level, _) in PEOPLE.items()}
        strangers = {"no token": None, "wrong": "wrong-token", "revoked": revoked.token, "removed": removed.token}
        self.callers = {
            **{name: (table.ANYONE, token) for name, token in strangers.items()},
            **tokens,
            "server admin": (table.SERVER_ADMIN, server.token),
        }
        self.secrets = [SECRET, server.agent_token, *(token for _, token in self.callers.values() if token)]
        self.sessions = {name: server.session(token) for name, (_, token) in self.callers.items()}
        self.owner = Client(server.endpoint, tokens["private-owner"][1])
        self.routes = {}
        for method, path, module in json.loads((server.folder / "routes.json").read_text()):
            path, proxied = path.replace(":path}", "}"), module.endswith("dashboard_proxy")
            key = f"{'GET' if method == 'HEAD' else method} {shortened(path, proxied)}"
            self.routes.setdefault(key, []).append((method, (server.dashboards if proxied else server.server) + path))
        with zipfile.ZipFile(package := io.BytesIO(), "w") as archive:
            archive.writestr("main.py", "")
        self.sessions["private-owner"].put(
            "/api/v1/workspaces/default/packages/private.zip", content=package.getvalue()
        )
        self.furnish()

    def furnish(self):
        """Put back whatever a request has removed."""
        admin, owner = self.server.client, self.owner
        if admin.get_cluster().status == "SUSPENDED":
            admin.attach_cluster(self.server.agent, self.server.agent_token)
            eventually(lambda: admin.get_cluster().status == "READY")
        with contextlib.suppress(ConflictError):
            admin.create_user("spare", {})
        self.spare = next((each for each in admin.list_tokens() if each.user_name == "spare"), None)
        self.spare = self.spare or admin.create_token("spare")
        if "private-team" not in self.server.cluster_ids():
            admin.create_virtual_cluster("private-team", {"a": 1})
        with contextlib.suppress(ConflictError):
            owner.submit_job("sleep 0", submission_id="private-job", virtual_cluster_id="private-team", hold=True)
        if not owner.list_secrets():
            owner.set_secret("PRIVATE_KEY", SECRET)
        if not owner.list_tasks():
            published = self.sessions["private-owner"].put(
                "/api/v1/workspaces/default/tasks/private-task", json=table.TASK
            )
            assert published.is_success, published.text
            owner.run_task("private-task")

    def ask(self, caller, method, url, body):
        """The status, and all the text of the answer."""
        for name, value in {**table.NAMES, "token_id": self.spare.id}.items():
            url = url.replace(name if "{" in name else f"{{{name}}}", value)
        assert "{" not in url, f"Add the parameter of {url} to NAMES in access_table.py."
        session = self.sessions[caller]
        if method != "SOCKET":
            body = body if body is None else json.loads(json.dumps(body).replace("{agent}", self.server.agent))
            answer = session.request("GET" if method == "MOUNT" else method, url, json=body)
            return answer.status_code, f"{answer.headers.raw} {answer.text}"
        token = {name: value for name, value in session.headers.items() if name == "authorization"}
        try:
            with connect(url.replace("http", "ws", 1), additional_headers=token, proxy=None):
                return 101, ""
        except InvalidStatus as refusal:
            return refusal.response.status_code, refusal.response.body.decode()


def shortened(path, proxied):
    for letter, start in LETTERS.items():
        path = re.sub(f"^{start}(?=/|$)", "D" if proxied else letter, path)
    return path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Rayless(tmp_path_factory.mktemp("routes")) as server:
        yield Site(server)


def test_every_route_is_declared(site):
    assert sorted(site.routes) == sorted(table.ACCESS), "Each route needs one line in access_table.py."


@pytest.mark.parametrize("route", table.ACCESS)
def test_a_route_lets_in_whom_it_should_and_nobody_else(site, route):
    least, body = table.ACCESS[route] if isinstance(table.ACCESS[route], tuple) else (table.ACCESS[route], None)
    for method, url in site.routes[route]:
        for caller, (level, _) in site.callers.items():
            status, text = site.ask(caller, method, url, body)
            context = f"{caller}: {method} {url} gave {status} {text}"
            if level < least:
                # Another user's token is not even known to exist.
                refusal = 401 if level == table.ANYONE else 404 if "{token_id}" in route else 403
                assert status == refusal, context
            else:
                assert status not in (401, 403, 500), context
            assert not [each for each in site.secrets if each in text], context
            assert level >= table.VIEWER or "private" not in text.lower(), context
            if level >= least and not route.startswith(("GET", "SOCKET", "MOUNT")):
                site.furnish()


def test_no_token_or_secret_has_reached_the_log(site):
    log = site.server.log.read_text()
    assert not [each for each in site.secrets if each in log]
