"""Calls about workspaces, users, tokens, secrets and the audit log."""

from collections.abc import Mapping
from typing import Any

from rayplex.client.address import escape
from rayplex.client.calls import Calls
from rayplex.client.tenancy_models import AuditRecord, Role, Secret, Token, User, Workspace


class TenancyCalls(Calls):
    def list_workspaces(self) -> list[Workspace]:
        return list(map(Workspace.parse, self._http.call("GET", "/workspaces")))

    def get_workspace(self) -> Workspace:
        return Workspace.parse(self._http.call("GET", self._workspace))

    def create_workspace(self, **settings: Any) -> Workspace:
        """Of this client's workspace name. The settings are the other fields of `Workspace`."""
        return Workspace.parse(
            self._http.call("POST", "/workspaces", body={"name": self.address.workspace, **settings})
        )

    def update_workspace(self, **settings: Any) -> Workspace:
        """None removes a setting."""
        return Workspace.parse(self._http.call("PATCH", self._workspace, body=settings))

    def delete_workspace(self) -> None:
        self._http.call("DELETE", self._workspace)

    def whoami(self) -> User:
        return User.parse(self._http.call("GET", "/me"))

    def get_console_link(self) -> str:
        """It signs a browser in to the console: once, and within five minutes."""
        ticket = self._http.call("POST", "/console-tickets")["ticket"]
        return f"{self.address.server}/console/sign-in?ticket={ticket}&workspace={self._workspace.rpartition('/')[2]}"

    def list_users(self) -> list[User]:
        return list(map(User.parse, self._http.call("GET", "/users")))

    def create_user(self, name: str, roles: Mapping[str, Role], *, server_admin: bool = False) -> User:
        """`roles` are by workspace."""
        return User.parse(
            self._http.call("POST", "/users", body={"name": name, "roles": roles, "server_admin": server_admin})
        )

    def set_role(self, name: str, role: Role | None) -> None:
        """In this client's workspace."""
        self._http.call("PUT", f"{self._workspace}/roles/{escape(name)}", body={"role": role})

    def delete_user(self, name: str) -> None:
        self._http.call("DELETE", f"/users/{escape(name)}")

    def list_tokens(self) -> list[Token]:
        return list(map(Token.parse, self._http.call("GET", "/tokens")))

    def create_token(self, user_name: str | None = None, *, label: str = "") -> Token:
        """Only this result has the token itself."""
        return Token.parse(self._http.call("POST", "/tokens", body={"user_name": user_name, "label": label}))

    def revoke_token(self, id: str) -> None:
        self._http.call("DELETE", f"/tokens/{escape(id)}")

    def list_secrets(self) -> list[Secret]:
        return list(map(Secret.parse, self._http.call("GET", f"{self._workspace}/secrets")))

    def set_secret(self, name: str, value: str, *, shared: bool | None = None) -> Secret:
        """Every member of the workspace may use one that is `shared`."""
        body = {"value": value, "shared": shared}
        return Secret.parse(self._http.call("PUT", f"{self._workspace}/secrets/{escape(name)}", body=body))

    def delete_secret(self, name: str) -> None:
        self._http.call("DELETE", f"{self._workspace}/secrets/{escape(name)}")

    def read_audit_log(
        self, *, whole_server: bool = False, user: str | None = None, before: int | None = None, limit: int = 100
    ) -> list[AuditRecord]:
        """The newest first. For the next page, give the last record's id as `before`."""
        query = {
            "workspace": None if whole_server else self.address.workspace,
            "user": user,
            "before": before,
            "limit": limit,
        }
        return list(map(AuditRecord.parse, self._http.call("GET", "/audit-log", query=query)))
