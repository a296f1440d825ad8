"""When a schedule is next due."""

from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from rayplex.core.names import invalid
from rayplex.core.tasks import Schedule

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def known_timezone(name: str) -> str:
    found = "UTC" if name == "UTC" else {each.lower(): each for each in available_timezones()}.get(name.strip().lower())
    if found is None:
        raise invalid(f"schedule.timezone must be a name such as Europe/Paris, not {name[:100]!r}.")
    return found


def next_after(schedule: Schedule, after_ms: int) -> int:
    expression = _SHORTHANDS.get(schedule.cron.strip().lower(), schedule.cron)
    try:
        return 1000 * int(
            next(CronSim(expression, datetime.fromtimestamp(after_ms // 1000, ZoneInfo(schedule.timezone)))).timestamp()
        )
    except (CronSimError, StopIteration) as error:
        cause = str(error) or "it is never due"
        raise invalid(f"schedule.cron {schedule.cron[:100]!r} is not a schedule like '0 2 * * *': {cause}.") from None
