"""Prefect's temporary server, as a process that ends at a line or the end of standard input.

It prints its port at once, and a second line when it is ready. Prefect's own launcher shares the
terminal with it, may take a port that a model's server needs, and leaves it behind when killed.
"""

import gc
import os
import socket
import sys
import time
from pathlib import Path

from filelock import FileLock

from benchledger.processes.lifetime import on_parent_exit

_USUAL_PORT = 4200
_LAST_WRITES_S = 0.3
_LOCK_TIMEOUT_S = 300


def main() -> None:
    scheduling = sys.argv[1] == "scheduling"
    listener = _listener(_USUAL_PORT if scheduling else 0)
    print(listener.getsockname()[1], flush=True)
    on_parent_exit(_exit_after_last_writes, wait=sys.stdin.readline)

    gc.disable()  # Starting makes millions of objects that live for good.
    import uvicorn
    from prefect.server.api.server import create_app

    home = Path(os.environ["PREFECT_HOME"])
    migrated = home / "migrated"
    one_at_a_time = FileLock(home / "start.lock", timeout=_LOCK_TIMEOUT_S)

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            with one_at_a_time:
                if not migrated.exists():
                    # Prefect cannot pick up a first migration that was cut short.
                    for file in home.glob("prefect.db*"):
                        file.unlink()
                await super().startup(sockets)
                if not self.started:
                    return
                migrated.touch()
            gc.freeze()
            gc.enable()
            print("ready", flush=True)

    app = create_app(ephemeral=not scheduling)
    Server(uvicorn.Config(app, log_level="error", lifespan="on")).run([listener])


def _listener(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        return socket.create_server(("127.0.0.1", 0))


def _exit_after_last_writes() -> None:
    time.sleep(_LAST_WRITES_S)
    os._exit(0)


if __name__ == "__main__":
    main()
