"""Amounts as messages give them."""

from collections.abc import Mapping, Sequence

_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def duration(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in _TIME_UNITS if seconds >= 2 * size), ("s", 1))
    return f"{round(seconds / size, 1):g} {unit}"


def amounts(resources: Mapping[str, float]) -> str:
    def one(name: str, amount: float) -> str:
        large = name == "memory" and amount >= 2**24
        return f"{round(amount / 2**30, 2):.12g} GiB of memory" if large else f"{round(amount, 4):.12g} {name}"

    return ", ".join(one(*each) for each in sorted(resources.items()))


def nodes(replica_sets: Mapping[str, float]) -> str:
    return (
        ", ".join(f"{count:.0f} of type {name}" for name, count in sorted(replica_sets.items()) if count) or "no nodes"
    )


def no_such_type(node_type: str, known: Sequence[str]) -> str:
    return f"There is no node type {node_type}; the cluster has {', '.join(known) or 'no nodes'}."


def counted(count: int, noun: str) -> str:
    """The noun may go on, as in "task in its queue"."""
    first, space, rest = noun.partition(" ")
    return f"{count} {first}{'' if count == 1 else 's'}{space}{rest}"


def within(deadline_ms: int | None, now_ms: int) -> str:
    return "" if deadline_ms is None else f" within {duration(max(deadline_ms - now_ms, 0) / 1000)}"
