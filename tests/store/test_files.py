import errno
import os

import pytest

from rayplex.files import write_text


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_text(tmp_path / "state", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_text(tmp_path / "state", "new")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("state", "old")]
