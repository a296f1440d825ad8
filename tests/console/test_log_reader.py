import asyncio

from rayplex.control.log_reader import MOST_MATCHES, PIECE_BYTES, TAIL_BYTES, LogReader


def reader(content, chunk_bytes=1000, asked=None):
    async def chunks_from(offset):
        for start in range(offset, len(content), chunk_bytes):
            if asked is not None:
                asked.append(start)
            yield content[start : start + chunk_bytes]

    return LogReader(len(content), chunks_from)


def test_the_tail_starts_at_a_line_and_reads_nothing_before_it():
    content, asked = b"".join(b"line %d\n" % number for number in range(100_000)), []
    tail = asyncio.run(reader(content, asked=asked).tail())
    assert (tail.text.encode(), tail.end, tail.text[:5]) == (content[tail.start :], len(content), "line ")
    assert min(asked) == len(content) - TAIL_BYTES - 1


def test_pieces_never_split_a_character():
    log, text, offset = reader("€".encode() * PIECE_BYTES), "", 0
    while offset < log.size:
        piece = asyncio.run(log.piece(offset))
        text, offset = text + piece.text, piece.end
    assert text == "€" * PIECE_BYTES


def test_a_search_ignores_case_and_crosses_chunks():
    content = b"\xff\r\n" + "no\nÉchec here\nno\néchec".encode()
    found = asyncio.run(reader(content, chunk_bytes=3).search("éCHEC"))
    assert [(each.line, each.offset, each.text) for each in found] == [(3, 6, "Échec here"), (5, 21, "échec")]


def test_a_search_stops_at_its_limit_and_quotes_only_part_of_a_long_line():
    assert len(asyncio.run(reader(b"hit\n" * 1000).search("hit"))) == MOST_MATCHES
    (found,) = asyncio.run(reader(b"x" * 100_000 + b"hit" + b"x" * 100_000).search("hit"))
    assert "hit" in found.text
    assert len(found.text) < 1000
