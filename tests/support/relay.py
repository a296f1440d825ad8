"""A loopback TCP relay that can be cut, as a network is: nothing arrives, and nobody is told."""

import contextlib
import socket
import threading
import weakref


class Relay:
    def __init__(self, port):
        """`port` is the target's, or a function that finds it for each connection."""
        self.passing = threading.Event()
        self.passing.set()
        self.hang_up_after = None
        """Bytes from a client that are the last to be passed on before its connection is closed."""
        self._target = port if callable(port) else lambda: port
        self._connections = weakref.WeakSet()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def through(self, url):
        return url.replace(f":{self._target()}/", f":{self.port}/")

    def hang_up(self):
        """What is held back is lost."""
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.passing.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(("127.0.0.1", self._target()))
                except ConnectionError:
                    client.close()
                    continue
                self._connections.update((client, server))
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink, from_client):
        source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            while data := source.recv(2**16):
                self.passing.wait()
                if from_client and self.hang_up_after and self.hang_up_after in data:
                    self.hang_up_after = None
                    source.shutdown(socket.SHUT_RDWR)
                sink.sendall(data)
        self.passing.wait()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
