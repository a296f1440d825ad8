"""Pieces of a log and searches in it. Reading a piece costs the same however long the log is."""

import codecs
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

PIECE_BYTES, TAIL_BYTES = 64 * 2**10, 16 * 2**10
MOST_MATCHES = 200
_LONGEST_LINE_BYTES = 2**20
_EXCERPT_CHARACTERS = 400


@dataclass(frozen=True)
class Piece:
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Match:
    line: int
    offset: int
    """Of the start of the line."""
    text: str


@dataclass(frozen=True)
class LogReader:
    size: int
    chunks_from: Callable[[int], AsyncIterator[bytes]]

    async def piece(self, start: int, whole_lines: bool = False) -> Piece:
        """It ends between characters. With `whole_lines`, a line that began before `start` is left out."""
        before = 1 if whole_lines and start else 0
        content = b""
        async for chunk in self.chunks_from(start - before):
            content += chunk[: PIECE_BYTES + before - len(content)]
            if len(content) == PIECE_BYTES + before:
                break
        skipped = max(content.find(b"\n", 0, -1) + 1, 1) if before and content else 0
        start, content = start - before + skipped, content[skipped:]
        text, length = codecs.utf_8_decode(content, "replace", False)
        return Piece(start, start + length, text)

    async def tail(self) -> Piece:
        return await self.piece(max(self.size - TAIL_BYTES, 0), whole_lines=True)

    async def search(self, wanted: str) -> list[Match]:
        """The first lines that have the text, in any letter case."""
        wanted, found, number, offset = wanted.lower(), list[Match](), 1, 0
        async for block in self._blocks():
            if wanted in block.decode(errors="replace").lower():
                at = offset
                for index, line in enumerate(block.split(b"\n")):
                    if (column := (text := line.decode(errors="replace")).lower().find(wanted)) >= 0:
                        first = max(column - _EXCERPT_CHARACTERS // 2, 0)
                        found.append(Match(number + index, at, text[first : column + _EXCERPT_CHARACTERS]))
                        if len(found) == MOST_MATCHES:
                            return found
                    at += len(line) + 1
            number, offset = number + block.count(b"\n"), offset + len(block)
        return found

    async def _blocks(self) -> AsyncIterator[bytes]:
        """Each ends with a line, unless that is very long."""
        rest = b""
        async for chunk in self.chunks_from(0):
            rest += chunk
            end = rest.rfind(b"\n") + 1 or (len(rest) if len(rest) > _LONGEST_LINE_BYTES else 0)
            yield rest[:end]
            rest = rest[end:]
        yield rest
