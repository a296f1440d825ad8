"""A server with one of everything, its routes, and a caller of each kind."""

import contextlib
import io
import json
import re
import zipfile

from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from rayplex.client import Client, ConflictError
from tests.support.deployment import eventually
from tests.tenancy import access_table as table

SECRET = "the-secrets-value"
FROM_THE_PAGE = {"x-rayplex-console": "action"}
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
    "/console/C": r"/console/w/{workspace}/clusters/{cluster}",
    "/console/T": r"/console/w/{workspace}/tasks/{task}",
    "/console/W": r"/console/w/{workspace}",
    "E": r"/w/{workspace}/c/{cluster}(/v/{scope})?",
}


class Site:
    def __init__(self, server):
        self.server, admin = server, server.client
        admin.of_cluster("default", "elsewhere").create_workspace()
        for name, (_, roles) in PEOPLE.items():
            admin.create_user(name, roles)
        admin.create_user("removed", {}, server_admin=True)
        revoked, removed = admin.create_token(), admin.create_token("removed")
        tokens = {name: (level, admin.create_token(name).token) for name, (level, _) in PEOPLE.items()}
        strangers = {"no token": None, "wrong": "wrong-token", "revoked": revoked.token, "removed": removed.token}
        self.callers = {
            **{name: (table.ANYONE, token) for name, token in strangers.items()},
            **tokens,
            "server admin": (table.SERVER_ADMIN, server.token),
        }
        self.secrets = [SECRET, server.agent_token, *(token for _, token in self.callers.values() if token)]
        self.sessions = {name: server.session(token) for name, (_, token) in self.callers.items()}
        self.browsers = {name: signed_in(server, token) for name, (_, token) in self.callers.items()}
        admin.revoke_token(revoked.id)
        admin.delete_user("removed")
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

    def filled(self, url):
        """With the name of something that exists for each parameter."""
        for name, value in {**table.NAMES, "token_id": self.spare.id, "token": self.spare.id}.items():
            url = url.replace(name if "{" in name else f"{{{name}}}", value)
        assert "{" not in url, f"Add the parameter of {url} to NAMES in access_table.py."
        return url

    def body_of(self, route):
        body = json.dumps(table.declared(route)[1]).replace("{agent}", self.server.agent)
        return json.loads(body.replace("{cluster_uid}", self.server.uid))

    def ask(self, caller, method, url, body):
        """The status, and all the text of the answer."""
        session, url = self.sessions[caller], self.filled(url)
        if method != "SOCKET":
            method, sent = "GET" if method == "MOUNT" else method, {"json": body}
            if url.startswith(f"{self.server.server}/console"):
                session, sent = self.browsers[caller], {"data": body, "headers": FROM_THE_PAGE}
            answer = session.request(method, url, **sent)
            return answer.status_code, f"{answer.headers.raw} {answer.text}"
        token = {name: value for name, value in session.headers.items() if name == "authorization"}
        try:
            with connect(url.replace("http", "ws", 1), additional_headers=token, proxy=None):
                return 101, ""
        except InvalidStatus as refusal:
            return refusal.response.status_code, refusal.response.body.decode()


def signed_in(server, token):
    """A browser's session. One whose token is refused has a made-up cookie."""
    browser = server.session(None)
    browser.post("/console/sign-in", data={"token": server.token}, headers=FROM_THE_PAGE).raise_for_status()
    (name,) = browser.cookies
    browser.cookies.clear()
    if token:
        browser.post("/console/sign-in", data={"token": token}, headers=FROM_THE_PAGE)
        # As a fixed header, it also outlasts the test of signing out.
        browser.headers["cookie"] = f"{name}={browser.cookies.get(name, token)}"
    return browser


def shortened(path, proxied):
    for letter, start in LETTERS.items():
        path = re.sub(f"^{start}(?=/|$)", "D" if proxied else letter, path)
    return path
