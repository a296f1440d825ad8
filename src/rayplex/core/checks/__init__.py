"""Finds, in a task's Python files, what the target's Ray has dropped and what the target's nodes can never run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rayplex.core.checks import hazards, requests
from rayplex.core.checks.hazards import Hazard
from rayplex.core.checks.source import Source
from rayplex.core.demand import Capacity, Request, why_never
from rayplex.core.ray_versions import release_of


@dataclass(frozen=True)
class Finding:
    file: str
    line: int
    rule: str
    message: str
    replacement: str


@dataclass(frozen=True)
class Scan:
    """What one file has, whatever the target."""

    file: str
    hazards: Sequence[tuple[int, Hazard]] = ()
    requests: Sequence[tuple[int, Request]] = ()
    unreadable: tuple[int, str] | None = None

    def findings(self, ray_version: str, nodes: Sequence[Capacity] | None) -> Iterator[Finding]:
        """`nodes` are all that the target can come to have."""
        if self.unreadable:
            line, problem = self.unreadable
            yield Finding(
                self.file, line, "unreadable", f"The file was not checked: {problem}.", "Mend it if it is used."
            )
        for line, hazard in self.hazards:
            if release_of(ray_version) >= hazard.since:
                yield Finding(self.file, line, hazard.rule, hazard.message, hazard.replacement)
        for line, request in self.requests if nodes is not None else ():
            if reason := why_never(request, nodes or ()):
                message = f"The target can never meet this request: {reason}."
                yield Finding(
                    self.file, line, "never-fits", message, "Ask for less, or choose a target with such nodes."
                )


def scan(file: str, content: bytes) -> Scan:
    try:
        source = Source(content)
        return Scan(file, list(hazards.find(source)), list(requests.find(source))) if source.uses_ray else Scan(file)
    except SyntaxError as error:
        return Scan(file, unreadable=(error.lineno or 1, error.msg))
    except (ValueError, RecursionError, MemoryError) as error:
        return Scan(file, unreadable=(1, str(error) or "it is nested too deeply"))
