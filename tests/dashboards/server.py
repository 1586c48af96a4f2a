"""The dashboard's server, which obeys `move FOLDER` and `wait HOURS` on its standard input.

A start takes seconds, so tests share one server and show it their own project. Its pages look for
new events often, so that no test waits long for them.
"""

import os
import runpy
import sys
import time
from threading import Thread
from types import SimpleNamespace

from benchledger.dashboards import login_guard, refresh


def _wait(hours):
    """Put the logins' clock ahead."""
    login_guard.time = SimpleNamespace(time=lambda: time.time() + float(hours) * 3600)


def _obey():
    for line in sys.stdin:
        order, argument = line.removesuffix("\n").split(" ", 1)
        {"move": os.chdir, "wait": _wait}[order](argument)
        print("done", flush=True)
    os._exit(0)


if __name__ == "__main__":
    refresh.REFRESH_S = 0.5
    Thread(target=_obey, daemon=True).start()
    runpy.run_module("benchledger.dashboards", run_name="__main__")
