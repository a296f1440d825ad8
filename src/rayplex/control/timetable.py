"""Starts the runs that tasks' schedules ask for."""

from dataclasses import replace
from functools import partial

from rayplex.control import cron
from rayplex.control.clock import now_ms
from rayplex.control.live_runs import MAX_UNFINISHED, LiveRuns
from rayplex.control.loops import Background
from rayplex.control.tasks import Tasks
from rayplex.core import runs
from rayplex.core.runs import Ending, Reason
from rayplex.core.tasks import Overlap, Task

_LONGEST_SLEEP_S = 60
"""The wall clock can be set, and the timer does not follow it."""


class Timetable:
    """Each tick is taken by itself, so one that has to wait or keeps failing holds up no other task's."""

    def __init__(self, published: Tasks, live: LiveRuns, background: Background) -> None:
        self._tasks = published
        self._live = live
        self._background = background
        self._ticking: set[tuple[str, str]] = set()

    async def run(self) -> None:
        """However many ticks were missed while the server was down, one run makes up for them."""
        while True:
            waits_s: list[float] = [_LONGEST_SLEEP_S]
            for key, task in self._tasks.all.items():
                if task.next_run_ms is None or key in self._ticking:
                    continue
                if (left_ms := task.next_run_ms - now_ms()) > 0:
                    waits_s.append(left_ms / 1000)
                else:
                    self._ticking.add(key)
                    self._background.persist(partial(self._tick_if_still_due, *key))
            await self._tasks.changed.wait(min(waits_s))

    async def _tick_if_still_due(self, workspace: str, name: str) -> None:
        async with self._tasks.changing(workspace):
            task = self._tasks.all.get((workspace, name))
            if task and task.next_run_ms and task.next_run_ms <= now_ms():
                await self._tick(task)
        self._ticking.remove((workspace, name))
        self._tasks.changed.notify()

    async def _tick(self, task: Task) -> None:
        schedule, earlier = task.latest.definition.schedule, self._live.unfinished(task.workspace, task.name)
        assert schedule is not None
        task = replace(task, next_run_ms=cron.next_after(schedule, now_ms()))
        if not runs.is_due(schedule.overlap, [each.run for each in earlier]) or len(earlier) >= MAX_UNFINISHED:
            await self._tasks.save(task)
            return
        for each in earlier if schedule.overlap is Overlap.REPLACE else ():
            await each.stop(Ending(Reason.STOPPED, f"It was replaced by run {task.runs + 1}."), None)
        await self._live.add(task, task.latest, task.latest.user, None)
