"""Where one installation keeps its state."""

import contextlib
import json
import os
from pathlib import Path

from rayplex.core.errors import ConflictError


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "rayplex.db"
        self.token = path / "token"
        """The first user's token, for the CLI on this machine. The database has only its hash."""
        self.server_info = path / "server.json"
        """The address and pid of the server that ran last."""
        self.server_lock = path / "server.lock"
        self.server_log = path / "server.log"
        self.clusters = path / "clusters"
        self.packages = path / "packages"
        self.logs = path / "logs"
        self.archive = path / "archive"
        self.secret_key = path / "secret-key"

    @classmethod
    def current(cls) -> "Home":
        if chosen := os.environ.get("RAYPLEX_HOME"):
            return cls(Path(chosen).expanduser().absolute())
        from platformdirs import user_data_path

        return cls(user_data_path("rayplex"))

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A home that was there before, such as a mounted volume, may be open to others; what it holds never is.
        for folder in (self.clusters, self.packages, self.logs, self.archive):
            folder.mkdir(exist_ok=True)
            # Some network file systems have no modes.
            with contextlib.suppress(PermissionError):
                folder.chmod(0o700)
        for file in (self.server_lock, self.server_log):
            file.touch()
            file.chmod(0o600)

    def require_database(self, postgresql: bool) -> None:
        """With another database than its own, a home would look empty, and its packages would be swept away."""
        if postgresql and self.database.exists():
            raise ConflictError(
                f"The home {self.path} has a SQLite database. To move to PostgreSQL, run `rayplex backup`, and then "
                "`rayplex restore` with a new RAYPLEX_HOME and the database's URL."
            )
        if not postgresql and self.server_info.exists() and json.loads(self.server_info.read_bytes()).get("postgresql"):
            raise ConflictError(f"The home {self.path} keeps its state in PostgreSQL. Set RAYPLEX_DATABASE_URL.")

    def server_is_running(self) -> bool:
        """A server holds the lock for as long as it lives, so this cannot be fooled by a reused pid."""
        import fcntl

        try:
            with self.server_lock.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except (FileNotFoundError, NotADirectoryError):
            pass
        return False
