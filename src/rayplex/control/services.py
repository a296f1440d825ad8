"""What all clusters and tasks of one server share."""

from dataclasses import dataclass

from rayplex.control.people import People
from rayplex.control.secrets import Secrets
from rayplex.store.archive import Archive
from rayplex.store.database import Database
from rayplex.store.logs import LogStore
from rayplex.store.packages import PackageStore


@dataclass(frozen=True)
class Services:
    database: Database
    packages: PackageStore
    logs: LogStore
    archive: Archive
    people: People
    secrets: Secrets
    signing_key: bytes
    url_for_pods: str
    """Where pods reach this server, unless their workspace says otherwise."""
    dashboard_url: str | None
