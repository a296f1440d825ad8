"""Secrets. Their values are encrypted with a key that is not in the database."""

import hashlib
import os
from collections.abc import Collection, Sequence
from dataclasses import fields

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import Connection, delete, select

from rayplex.core.errors import ConflictError
from rayplex.core.secrets import Secret
from rayplex.store.database import among, put_row
from rayplex.store.schema import secret

_NONCE_BYTES = 12


class SecretStore:
    def __init__(self, key: str) -> None:
        self._cipher = AESGCM(hashlib.sha256(key.encode()).digest())

    def put(self, connection: Connection, workspace: str, about: Secret, value: str) -> None:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + self._cipher.encrypt(
            nonce, value.encode(errors="replace"), f"{workspace}/{about.name}".encode()
        )
        put_row(connection, secret, {**vars(about), "workspace": workspace, "sealed": sealed})

    def value(self, connection: Connection, workspace: str, name: str) -> str:
        sealed = connection.scalar(
            select(secret.c.sealed).where(secret.c.workspace == workspace, secret.c.name == name)
        )
        try:
            return self._cipher.decrypt(
                sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], f"{workspace}/{name}".encode()
            ).decode()
        except InvalidTag:
            raise ConflictError(f"The secret {name} was stored under another secret-key. Set it again.") from None

    def unreadable(self, connection: Connection) -> Sequence[str]:
        found = []
        for workspace, name in connection.execute(select(secret.c.workspace, secret.c.name)).all():
            try:
                self.value(connection, workspace, name)
            except ConflictError:
                found.append(f"{workspace}/{name}")
        return sorted(found)

    def list(self, connection: Connection, workspace: str, only: Collection[str] | None = None) -> dict[str, Secret]:
        query = select(*(secret.c[each.name] for each in fields(Secret))).where(secret.c.workspace == workspace)
        query = query if only is None else query.where(among(connection, secret.c.name, only))
        return {row[0]: Secret(*row) for row in connection.execute(query.order_by(secret.c.name))}

    def remove(self, connection: Connection, workspace: str, name: str) -> None:
        connection.execute(delete(secret).where(secret.c.workspace == workspace, secret.c.name == name))
