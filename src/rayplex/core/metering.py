"""Adds up, hour by hour, how long nodes were held and used, and by whom."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rayplex.core.names import PRIMARY
from rayplex.core.resources import NodeReport

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
IDLE = "(idle)"
"""In place of a virtual cluster, for nodes that nobody holds."""


class Account(NamedTuple):
    virtual_cluster_id: str
    """A job cluster counts for its parent."""
    user: str
    """Empty while no job runs there."""
    node_type: str


class Amounts(NamedTuple):
    """In seconds, but for the count of jobs. Used means reserved by a task, an actor or a bundle."""

    node_held: float = 0
    node_used: float = 0
    cpu_held: float = 0
    cpu_used: float = 0
    gpu_held: float = 0
    gpu_used: float = 0
    jobs_started: float = 0
    queue_wait: float = 0

    def plus(self, other: Iterable[float], times: float = 1) -> "Amounts":
        return Amounts(*(mine + times * theirs for mine, theirs in zip(self, other, strict=True)))


Totals = dict[tuple[int, Account], Amounts]
"""By the start of the hour."""


def hour_of(at_ms: int) -> int:
    return at_ms - at_ms % HOUR_MS


def rates_of(report: NodeReport) -> Amounts:
    """What one second of a node adds."""
    cpus, gpus = (report.total.get(name, 0) for name in ("CPU", "GPU"))
    free_cpus, free_gpus = (max(report.available.get(name, 0), 0) for name in ("CPU", "GPU"))
    return Amounts(1, report.busy, cpus, max(cpus - free_cpus, 0), gpus, max(gpus - free_gpus, 0))


class Meter:
    def __init__(self) -> None:
        self._nodes: dict[str, tuple[Sequence[Account], Amounts]] = {}
        self._pods: set[str] = set()
        self._rates: dict[Account, tuple[Amounts, int]] = {}
        self._totals: Totals = {}

    def track(self, node_id: str, accounts: Sequence[Account], rates: Amounts, now_ms: int) -> None:
        """From now on the node is split evenly between `accounts`. With none, it is gone."""
        old = self._nodes.pop(node_id, ((), rates))
        if accounts:
            self._nodes[node_id] = accounts, rates
        if old != (accounts, rates):
            for (among, amounts), sign in ((old, -1), ((accounts, rates), 1)):
                for account in among:
                    changed = self._settle(account, now_ms).plus(amounts, sign / len(among))
                    if changed.node_held > 1e-9:
                        self._rates[account] = changed, now_ms

    def track_pods(self, pods: Mapping[str, tuple[str, str, Amounts]], now_ms: int) -> None:
        """For workers that no agent reports: the user, group and rates of each that runs. Other pods have ended."""
        for name in self._pods - pods.keys():
            self.track(name, (), Amounts(), now_ms)
        for name, (user, group, rates) in pods.items():
            self.track(name, [Account(PRIMARY, user, group)], rates, now_ms)
        self._pods = set(pods)

    def accrue(self, account: Account, rates: Amounts, from_ms: int, until_ms: int) -> None:
        for hour_ms in range(hour_of(from_ms), until_ms, HOUR_MS) if from_ms < until_ms else ():
            self.add(account, rates, hour_ms, (min(until_ms, hour_ms + HOUR_MS) - max(from_ms, hour_ms)) / 1000)

    def add(self, account: Account, amounts: Amounts, at_ms: int, times: float = 1) -> None:
        key = hour_of(at_ms), account
        self._totals[key] = self._totals.get(key, Amounts()).plus(amounts, times)

    def collect(self, now_ms: int) -> Mapping[tuple[int, Account], Amounts]:
        """All that has been added since the last call."""
        for account in list(self._rates):
            self._rates[account] = self._settle(account, now_ms), now_ms
        totals, self._totals = self._totals, {}
        return totals

    def _settle(self, account: Account, now_ms: int) -> Amounts:
        rates, since_ms = self._rates.pop(account, (Amounts(), now_ms))
        self.accrue(account, rates, since_ms, now_ms)
        return rates
