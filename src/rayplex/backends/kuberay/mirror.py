"""Our copy of the objects of one kind, kept up to date by a watch."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from rayplex.backends.kuberay.api import Api, Kind, Object
from rayplex.backends.kuberay.connection import Expired, NameTaken
from rayplex.core.errors import RayplexError

WORKSPACE_LABEL, OWNER_LABEL = "rayplex/workspace", "rayplex/owner"
"""The second has the uid of a cluster's or a service's record. KubeRay hands both down to the clusters it makes."""
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.25, 15.0

logger = logging.getLogger(__name__)


def owner_of(found: Mapping[str, Any]) -> str:
    return str(found["metadata"]["labels"].get(OWNER_LABEL, ""))


def is_going(found: Object) -> bool:
    return "deletionTimestamp" in found["metadata"]


class Mirror:
    def __init__(self, api: Api, kind: Kind, workspace_id: str, on_change: Callable[[str | None], None]) -> None:
        """`on_change` gets the owner of what has changed, or None when that could be anything."""
        self.kind = kind
        self.synced = False
        self.problem: str | None = None
        """Why it may be out of date."""
        self.on_removal: Callable[[Object], None] = lambda _: None
        self._api = api
        self._selector = f"{WORKSPACE_LABEL}={workspace_id}"
        self._on_change = on_change
        self._owned: defaultdict[str, dict[str, Object]] = defaultdict(dict)
        self._version = 0
        self._unanswered: set[str] = set()
        """The owners of what may have been created without our knowing."""

    def of(self, owner: str) -> list[Object]:
        """The oldest first."""
        return sorted(self._owned.get(owner, {}).values(), key=lambda each: each["metadata"]["creationTimestamp"])

    def one_of(self, owner: str) -> Object | None:
        return next(reversed(self.of(owner)), None)

    def all(self) -> list[Object]:
        return [each for owned in self._owned.values() for each in owned.values()]

    async def create(self, new: Mapping[str, Any]) -> Object:
        """If an earlier try has arrived, this returns what that made."""
        self._unanswered.add(owner := owner_of(new))
        try:
            made = await self._api.create(self.kind, new)
        except NameTaken:
            if not (found := await self.catch_up(owner)):
                raise
            return found[0]
        self._unanswered.discard(owner)
        return self._written(made)

    async def catch_up(self, owner: str) -> list[Object]:
        """Asks for what a create that got no answer has made, since the watch may be cut off too."""
        if owner not in self._unanswered:
            return []
        found, _ = await self._api.list_all(self.kind, labelSelector=f"{self._selector},{OWNER_LABEL}={owner}")
        self._unanswered.discard(owner)
        return list(map(self._written, found))

    async def patch(self, old: Object, changes: Mapping[str, Any], if_unchanged: bool = False) -> Object:
        return self._written(await self._api.patch(self.kind, old, changes, if_unchanged))

    async def delete(self, old: Object) -> None:
        if not is_going(old):
            await self._api.delete(self.kind, old)

    async def run(self) -> None:
        pause_s = FIRST_PAUSE_S
        while True:
            try:
                version = await self._list()
                while True:
                    async for change, found in self._api.watch(self.kind, version, labelSelector=self._selector):
                        version, pause_s = found["metadata"]["resourceVersion"], FIRST_PAUSE_S
                        self._version = int(version)
                        if change != "BOOKMARK":
                            (self._remove if change == "DELETED" else self._put)(found)
                            self._on_change(owner_of(found))
                    await asyncio.sleep(FIRST_PAUSE_S)
            except Expired:
                pass
            except Exception as error:
                if str(error) != self.problem:
                    about, is_a_bug = (self.kind.plural, self._api.namespace), not isinstance(error, RayplexError)
                    logger.warning("Watching %s in %s: %s", *about, error, exc_info=is_a_bug)
                    self.problem = str(error)
                    self._on_change(None)
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, LONGEST_PAUSE_S)

    async def _list(self) -> str:
        """Deletions that a watch has missed show only by what a new list lacks."""
        before = {each["metadata"]["uid"]: each for each in self.all()}
        found, version = await self._api.list_all(self.kind, labelSelector=self._selector)
        self._version, present = int(version), {each["metadata"]["uid"] for each in found}
        for each in self.all():
            # The list outranks all but what we wrote after it. Versions alone will not do: a restored etcd's go back.
            if before.get(uid := each["metadata"]["uid"]) is each or _version_of(each) <= self._version:
                (self._forget if uid in present else self._remove)(each)
        for each in found:
            self._put(each)
        self.synced, self.problem = True, None
        self._on_change(None)
        return version

    def _written(self, found: Object) -> Object:
        """Whoever wrote it reads it back at once, unless the watch is ahead already."""
        if _version_of(found) > self._version:
            self._put(found)
            self._on_change(owner_of(found))
        return found

    def _put(self, found: Object) -> None:
        owned, uid = self._owned[owner_of(found)], found["metadata"]["uid"]
        if uid not in owned or _version_of(owned[uid]) < _version_of(found):
            found["metadata"].pop("managedFields", None)
            owned[uid] = found

    def _remove(self, found: Object) -> None:
        self._forget(found)
        self.on_removal(found)

    def _forget(self, found: Object) -> None:
        self._owned[owner := owner_of(found)].pop(found["metadata"]["uid"], None)
        if not self._owned[owner]:
            del self._owned[owner]


def _version_of(found: Object) -> int:
    return int(found["metadata"]["resourceVersion"])
