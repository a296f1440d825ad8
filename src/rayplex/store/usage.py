"""Usage, by the hour."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, bindparam, func, insert, select, update

from rayplex.core.metering import Account, Amounts
from rayplex.store.database import among, execute_many
from rayplex.store.schema import cluster, usage

_KEY = ("cluster_uid", "hour_ms", *Account._fields)
_ADD_TO = (
    update(usage)
    .where(*(usage.c[name] == bindparam(f"the_{name}") for name in _KEY))
    .values({name: usage.c[name] + bindparam(f"the_{name}") for name in Amounts._fields})
)


def add(connection: Connection, cluster_uid: str, totals: Mapping[tuple[int, Account], Amounts], now_ms: int) -> None:
    hours = {hour_ms for hour_ms, _ in totals}
    keys = select(*(usage.c[name] for name in _KEY[1:])).where(
        usage.c.cluster_uid == cluster_uid, usage.c.hour_ms.in_(hours)
    )
    known = {(hour_ms, tuple(account)) for hour_ms, *account in connection.execute(keys)}
    new, old = [], []
    for (hour_ms, account), amounts in totals.items():
        row = {"cluster_uid": cluster_uid, "hour_ms": hour_ms, **account._asdict(), **amounts._asdict()}
        if (hour_ms, account) in known:
            old.append({f"the_{name}": value for name, value in row.items()})
        else:
            new.append(row)
    execute_many(connection, _ADD_TO, old)
    execute_many(connection, insert(usage), new)
    connection.execute(update(cluster).where(cluster.c.uid == cluster_uid).values(metered_until_ms=now_ms))


def hours(connection: Connection, cluster_uids: Sequence[str]) -> range:
    """From the first that has any usage to the last, in milliseconds."""
    of_each = select(usage.c.hour_ms).where(usage.c.cluster_uid == cluster.c.uid).limit(1)
    first, last = (of_each.order_by(order).scalar_subquery() for order in (usage.c.hour_ms, usage.c.hour_ms.desc()))
    query = select(func.min(first), func.max(last)).select_from(cluster)
    first_ms, last_ms = connection.execute(query.where(among(connection, cluster.c.uid, cluster_uids))).one()
    return range(0) if first_ms is None else range(first_ms, last_ms + 1)


def totals(
    connection: Connection,
    cluster_uids: Sequence[str],
    since_ms: int,
    until_ms: int,
    by: Sequence[str],
    step_ms: int | None,
    hidden: Sequence[str],
) -> list[tuple[int | None, dict[str, str], Amounts]]:
    """Summed for each value of the fields `by` of an account and, with `step_ms`, for each period of that length."""
    period = [] if step_ms is None else [usage.c.hour_ms - usage.c.hour_ms % step_ms]
    groups = [*period, *(usage.c[name] for name in by)]
    query = (
        select(*groups, *(func.sum(usage.c[name]) for name in Amounts._fields))
        .where(among(connection, usage.c.cluster_uid, cluster_uids))
        .where(~among(connection, usage.c.virtual_cluster_id, hidden))
        .where(usage.c.hour_ms >= since_ms, usage.c.hour_ms < until_ms)
        .group_by(*groups)
    )
    return [
        (row[0] if period else None, dict(zip(by, row[len(period) :], strict=False)), Amounts(*row[len(groups) :]))
        for row in connection.execute(query)
    ]
