"""A TCP proxy on loopback that can stop forwarding, while both connections stay open."""

import select
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress


class Proxy:
    def __init__(self, port):
        self.port = port
        self.stall_at = None
        """Bytes from a client. What holds them is the last that the proxy forwards."""
        self.stalled = threading.Event()


@contextmanager
def proxy_to(port):
    closing = threading.Event()

    def forward():
        peers, clients = {}, set()
        while not closing.is_set():
            heard = [] if proxy.stalled.is_set() else [listener, *peers]
            for source in select.select(heard, [], [], 0.05)[0][:1]:
                if source is listener:
                    client = sockets.enter_context(listener.accept()[0])
                    server = sockets.enter_context(socket.create_connection(("127.0.0.1", port)))
                    peers |= {client: server, server: client}
                    clients.add(client)
                    continue
                data = b""
                with suppress(OSError):
                    peers[source].sendall(data := source.recv(2**16))
                if not data:
                    peers.pop(other := peers.pop(source)).close()
                    other.close()
                elif source in clients and proxy.stall_at and proxy.stall_at in data:
                    proxy.stalled.set()

    with ExitStack() as sockets:
        listener = sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
        proxy = Proxy(listener.getsockname()[1])
        (thread := threading.Thread(target=forward)).start()
        try:
            yield proxy
        finally:
            closing.set()
            thread.join()
