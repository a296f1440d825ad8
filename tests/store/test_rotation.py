import subprocess

from rayplex.rotation import MAX_BYTES
from tests.support.deployment import eventually
from tests.support.rayless import Rayless


def test_a_large_log_is_set_aside_under_a_process_that_goes_on_writing(tmp_path):
    log = tmp_path / "home" / "server.log"
    log.parent.mkdir()
    with log.open("ab") as file, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file) as writer:
        file.truncate(MAX_BYTES + 1)
        with Rayless(tmp_path):
            eventually(lambda: log.stat().st_size == 0)
        writer.communicate(b"later\n")

    older = log.with_name("server.log.1").stat()
    assert (log.read_bytes(), older.st_size, older.st_mode & 0o777) == (b"later\n", MAX_BYTES, 0o600)
