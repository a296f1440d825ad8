"""A PostgreSQL database, named by a URL. Nothing here shows the password, or any part of a URL that may hold it."""

import json
import re
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from rayplex.core.errors import InvalidError, UnavailableError
from rayplex.store.failures import cause_of

# libpq ends a password at its first @ or /, and would then quote the rest of it as a bad host name.
_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://(?:(?P<user>[^:/]*)(?::(?P<password>.*?))?@)?"
    r"(?P<place>[^@?]*(?:\?\w+=[^&]*(?:&\w+=[^&]*)*)?)",
    re.IGNORECASE,
)
_DEFAULTS = {
    "fallback_application_name": "rayplex",
    # Without these, a connection whose other end has vanished blocks for a quarter of an hour.
    "connect_timeout": 3,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
}


class Postgres:
    def __init__(self, url: str) -> None:
        given = _parameters(url.strip().lstrip("\ufeff"))
        if "," in given.get("host", ""):
            given.setdefault("target_session_attrs", "read-write")
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"
        self._engine = create_engine(
            "postgresql+psycopg://",
            connect_args={**_DEFAULTS, **given, "client_encoding": "utf8"},
            poolclass=NullPool,
            hide_parameters=True,
            json_serializer=_to_json,
            json_deserializer=_from_json,
        )

    def __str__(self) -> str:
        return self.name

    def connect(self) -> Connection:
        try:
            connection = self._engine.connect()
            with connection.begin():
                encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
                # What has been acknowledged must be on disk, whatever the database's own setting.
                if connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "off":
                    connection.exec_driver_sql("SET synchronous_commit = on")
        except DBAPIError as error:
            raise self.unavailable(error) from None
        if encoding != "UTF8":
            connection.close()
            raise InvalidError(f"The database {self} has the encoding {encoding}. Create it with ENCODING 'UTF8'.")
        return connection

    def unavailable(self, error: DBAPIError) -> UnavailableError:
        return UnavailableError(f"The database {self} cannot be used: {cause_of(error)}")


def _parameters(url: str) -> dict[str, Any]:
    malformed = InvalidError(
        "The database URL must be like postgresql://USER:PASSWORD@HOST:5432/NAME?sslmode=require, with only options "
        "that libpq knows. In the password, write % as %25 and ? as %3F."
    )
    if not (found := _URL.fullmatch(url)):
        raise malformed
    try:
        given = conninfo_to_dict(f"postgresql://{found['place']}")
    except (psycopg.Error, ValueError):
        raise malformed from None
    if not re.fullmatch(r"[\d,]*", str(given.get("port", ""))):
        raise malformed
    return {**{name: unquote(found[name]) for name in ("user", "password") if found[name]}, **given}


def _to_json(value: object) -> str:
    """PostgreSQL refuses NaN and Infinity, which users' settings can hold, so such a document is kept as a string."""
    try:
        return json.dumps(value, allow_nan=False)
    except ValueError:
        return json.dumps(json.dumps(value))


def _from_json(stored: str | bytes) -> Any:
    value = json.loads(stored)
    return json.loads(value) if isinstance(value, str) else value
