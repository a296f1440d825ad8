"""A log on a page. The page gets only its end, and each refresh brings what has been added."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

from rayplex.console.visit import Visit
from rayplex.control.log_reader import MOST_MATCHES, PIECE_BYTES, LogReader, Match, Piece

_MOST_OFFSET = 2**50


@dataclass(frozen=True)
class LogView:
    size: int
    piece: Piece
    follows: bool
    skipped: int = 0
    """The bytes between the page's last piece and this, if the log has grown faster than a page can follow."""
    matches: list[Match] | None = None
    most_matches: int = MOST_MATCHES

    @property
    def earlier(self) -> int:
        return max(self.piece.start - PIECE_BYTES, 0)


async def log_view(visit: Visit, log: LogReader) -> LogView:
    at, after = visit.number("at", _MOST_OFFSET), visit.number("after", _MOST_OFFSET)
    if (wanted := visit.query.get("q", "")[:1000]) or at is not None:
        # What these show is not refreshed.
        if visit.is_refresh:
            return LogView(log.size, Piece(0, 0, ""), follows=False, matches=[] if wanted else None)
        matches = await log.search(wanted) if wanted else None
        return LogView(log.size, await log.piece(at or 0), follows=False, matches=matches)
    if after is not None and log.size - after <= PIECE_BYTES:
        return LogView(log.size, await log.piece(after), follows=True)
    tail = await log.tail()
    return LogView(log.size, tail, follows=True, skipped=0 if after is None else tail.start - after)


def download(name: str, chunks: AsyncIterator[bytes]) -> Response:
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}.log"
    return StreamingResponse(chunks, media_type="text/plain", headers={"content-disposition": disposition})
