"""The dashboard's server, which moves to each folder that is named on its standard input.

A start takes seconds, so tests share one server and show it their own project.
"""

import os
import runpy
import sys
from threading import Thread


def _follow():
    for line in sys.stdin:
        os.chdir(line.removesuffix("\n"))
        print("moved", flush=True)
    os._exit(0)


if __name__ == "__main__":
    Thread(target=_follow, daemon=True).start()
    runpy.run_module("benchledger.dashboards", run_name="__main__")
