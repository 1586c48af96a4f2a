"""The dashboard's server, which moves to each folder that is named on its standard input.

A start takes seconds, so tests share one server and show it their own project. Its pages
look for new events every second, so that no test waits long for them.
"""

import os
import runpy
import sys
from threading import Thread

from benchledger.dashboards import app


def _follow():
    for line in sys.stdin:
        os.chdir(line.removesuffix("\n"))
        print("moved", flush=True)
    os._exit(0)


if __name__ == "__main__":
    app.REFRESH_S = 1
    Thread(target=_follow, daemon=True).start()
    runpy.run_module("benchledger.dashboards", run_name="__main__")
