"""uvicorn's fast HTTP parser, with the limit on a request's line and headers that it lacks."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 2**10
_REFUSAL = f"The request's line and headers are larger than the limit of {MAX_HEAD_BYTES // 2**10} KiB."


class BoundedHead(HttpToolsProtocol):
    """Without it, a caller who has no token could fill the server's memory with one endless header."""

    _since_progress = 0

    def data_received(self, data: bytes) -> None:
        for start in range(0, len(data), MAX_HEAD_BYTES):
            piece = data[start : start + MAX_HEAD_BYTES]
            self._since_progress += len(piece)
            super().data_received(piece)
            if self.transport.is_closing() or self.transport.get_protocol() is not self:
                return
            if self._since_progress >= MAX_HEAD_BYTES:
                self.send_400_response(_REFUSAL)
                return

    def on_headers_complete(self) -> None:
        self._since_progress = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._since_progress = 0
        super().on_body(body)
