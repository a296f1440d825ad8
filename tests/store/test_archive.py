import asyncio

import pytest

from rayplex.core.errors import UnavailableError
from rayplex.store.archive import Archive


@pytest.mark.parametrize("url", ["{}/archive", "memory://archive"])
def test_logs_are_kept_read_in_parts_and_removed(tmp_path, url):
    async def use(archive):
        (tmp_path / "log").write_bytes(b"0123456789")
        await archive.put("runs/1/1.log", tmp_path / "log")
        part = await archive.read("runs/1/1.log", 2, 5)
        await archive.remove("runs/1")
        return part, await archive.read("runs/1/1.log")

    assert asyncio.run(use(Archive(url.format(tmp_path)))) == (b"234", b"")


def test_a_place_that_cannot_be_used_is_named():
    with pytest.raises(UnavailableError, match=r"log archive cannot be used: .*nowhere"):
        asyncio.run(Archive("nowhere://bucket").check())
