"""Starts the runs that tasks' schedules ask for."""

from dataclasses import replace

from rayplex.control import cron
from rayplex.control.clock import now_ms
from rayplex.control.live_runs import MAX_UNFINISHED, LiveRuns
from rayplex.control.tasks import Tasks
from rayplex.core import runs
from rayplex.core.runs import Ending, Reason
from rayplex.core.tasks import Overlap, Task


class Timetable:
    def __init__(self, published: Tasks, live: LiveRuns) -> None:
        self._tasks = published
        self._live = live

    async def run(self) -> None:
        """However many ticks were missed while the server was down, one run makes up for them."""
        while True:
            async with self._tasks.changing:
                for task in [
                    each for each in self._tasks.all.values() if each.next_run_ms and each.next_run_ms <= now_ms()
                ]:
                    await self._tick(task)
            due_ms = min(filter(None, (each.next_run_ms for each in self._tasks.all.values())), default=None)
            await self._tasks.changed.wait(None if due_ms is None else min(max(due_ms - now_ms(), 0) / 1000, 60))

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
