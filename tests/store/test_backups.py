import gzip
import io
import tarfile
from contextlib import closing

import pytest
from sqlalchemy import text

from rayplex import backups
from rayplex.core.errors import ConflictError, InvalidError
from rayplex.home import Home
from rayplex.store import accounts, jobs
from rayplex.store.database import Database
from rayplex.store.offline import OfflineDatabase
from tests.support import records


@pytest.fixture
def live(tmp_path):
    """A home whose database is open, as a server has it."""
    (home := Home(tmp_path / "live")).create()
    (home.packages / "early").write_text("early")
    with closing(Database(home.database)) as home.open:
        home.open.transact(records.begin)
        yield home


def backed_up(home):
    backups.back_up(home, None, output := io.BytesIO())
    return output.getvalue()


def test_a_backup_has_every_file_that_its_database_may_name(live, tmp_path, monkeypatch):
    snapshot = OfflineDatabase.snapshot

    def while_the_server_works(database, path):
        (live.packages / "late").write_text("late")
        live.open.transact(lambda connection: jobs.put(connection, "c1", [records.job(1)], {"00000001": None}))
        snapshot(database, path)
        (live.packages / "early").unlink()

    monkeypatch.setattr(OfflineDatabase, "snapshot", while_the_server_works)
    backups.restore(new := Home(tmp_path / "new"), None, io.BytesIO(backed_up(live)))

    assert sorted(each.read_text() for each in new.packages.iterdir()) == ["early", "late"]
    with closing(Database(new.database)) as database:
        assert database.transact(lambda connection: jobs.unfinished(connection, "c1")) == [records.job(1)]
        # Agents would refuse an epoch below that of the servers that ran after the backup was made.
        assert database.transact(lambda connection: accounts.begin_epoch(connection, "token", 0)) > 10**9
    with pytest.raises(ConflictError, match="already in use"):
        backups.restore(live, None, io.BytesIO())


def with_a_file_outside(backup):
    with tarfile.open(fileobj=(plain := io.BytesIO(gzip.decompress(backup))), mode="a") as tar:
        tar.addfile(tarfile.TarInfo("logs/../../../outside"))
    return gzip.compress(plain.getvalue())


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda backup: backup[:-20], "cut short"),
        (lambda backup: backup[:-8] + bytes(4) + backup[-4:], "CRC check failed"),
        (lambda backup: b"some text", "not a Rayplex backup"),
        (lambda backup: b"", "not a Rayplex backup"),
        (with_a_file_outside, "never writes"),
    ],
)
def test_a_bad_file_is_refused_and_the_home_can_still_be_restored_into(live, tmp_path, spoil, cause):
    backup, new = backed_up(live), Home(tmp_path / "new")
    with pytest.raises(InvalidError, match=cause):
        backups.restore(new, None, io.BytesIO(spoil(backup)))
    backups.restore(new, None, io.BytesIO(backup))
    assert (new.packages / "early").read_text() == "early"


def test_a_backup_from_a_newer_release_is_refused(live, tmp_path, monkeypatch):
    live.open.transact(lambda connection: connection.execute(text("UPDATE alembic_version SET version_num = '9999'")))
    with monkeypatch.context() as newer:
        newer.setattr("rayplex.store.formats.KNOWN", ["9999"])
        backup = backed_up(live)
    with pytest.raises(ConflictError, match="format 9999, from a newer Rayplex"):
        backups.restore(new := Home(tmp_path / "new"), None, io.BytesIO(backup))
    assert not new.database.exists()
