"""Where one installation keeps its state."""

import os
from pathlib import Path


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
        for folder in (self.clusters, self.packages, self.logs):
            folder.mkdir(mode=0o700, exist_ok=True)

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
