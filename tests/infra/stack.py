"""The services of the Compose file as plain processes, with its commands, variables and checks.

What Docker would provide is replaced: each port by a free one on 127.0.0.1, and each mount by a
folder. Nothing else is said twice, so the test and the file cannot drift apart.
"""

import os
import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from graphlib import TopologicalSorter
from pathlib import Path

import psutil

from tests.infra.support import services_of
from tests.support.postgres import find_programs, free_port
from tests.support.waiting import wait_until

PATIENCE_S = 600
_MACHINES_OWN = ("LANG", "LC_", "LD_", "OPENBLAS_", "PYTHONPATH", "TMPDIR")


class Stack:
    def __init__(self, infra, postgres):
        self.services = services_of(infra, POSTGRES_PASSWORD=postgres.password)
        self.processes = {}
        self._folder = Path("services").absolute()
        self._ports = {name: self._checked_port(name) for name in self.services}
        self._local = {name: free_port() for name in self.services} | {"postgres": postgres.port}
        for name in self.services:
            (self._folder / name).mkdir(parents=True)

    def url(self, name):
        """That of the service's published port."""
        [published] = self.services[name]["ports"]
        return self._translated(name, f"http://{name}:{published['target']}")

    def run(self, name, *command, **variables):
        """As `docker compose exec`."""
        return subprocess.run(
            [self._translated(name, word) for word in command],
            **self._setting(name, **variables),
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )

    def create_databases(self):
        """As PostgreSQL's image does."""
        service = self.services["postgres"]
        [script] = (m["source"] for m in service["volumes"] if "-initdb.d/" in m["target"])
        options = ["--host=127.0.0.1", "--port=5432", "--username=postgres", "-vON_ERROR_STOP=1"]
        password = service["environment"]["POSTGRES_PASSWORD"]
        done = self.run("postgres", "psql", *options, f"--file={script}", PGPASSWORD=password)
        assert done.returncode == 0, done.stderr

    def start(self):
        """As `docker compose up --wait`, with PostgreSQL running already."""
        needs = {name: service.get("depends_on", ()) for name, service in self.services.items()}
        for name in TopologicalSorter(needs).static_order():
            if name != "postgres":
                self.start_service(name)
        for name in self.services:
            self.wait_for(lambda name=name: self.is_healthy(name))

    def is_healthy(self, name):
        _, *command = self.services[name]["healthcheck"]["test"]
        return self.run(name, *command).returncode == 0

    def wait_for(self, condition):
        """Gives up at once if a service has ended."""

        def holds():
            ended = [name for name, each in self.processes.items() if each.poll() is not None]
            assert not ended
            return condition() or time.sleep(0.5)

        return wait_until(holds, PATIENCE_S)

    def family(self, name):
        """The service's process, its descendants, and orphans that are still in its session."""
        leader = psutil.Process(self.processes[name].pid)
        found = {leader, *leader.children(recursive=True)}
        for process in psutil.process_iter():
            with suppress(ProcessLookupError, PermissionError):
                if os.getsid(process.pid) == leader.pid:
                    found.add(process)
        return found

    def stop(self, name):
        """As `docker compose stop`. Returns the exit code, and the processes left behind."""
        process, family = self.processes[name], self.family(name)
        process.terminate()
        try:
            process.wait(self._grace_s(name))
            return process.returncode, [each.cmdline() for each in family if _is_alive(each)]
        finally:
            _kill(family)
            self.processes.pop(name).wait()

    def close(self):
        for name, process in self.processes.items():
            if process.poll() is None:
                _kill(self.family(name))
            process.wait()
        for log in self._folder.glob("*.log"):
            print(f"--- {log.name}\n{log.read_text()[-6000:]}")

    def start_service(self, name):
        service = self.services[name]
        for other, need in service["depends_on"].items():
            if need["condition"] == "service_healthy":
                self.wait_for(lambda other=other: self.is_healthy(other))
        with (self._folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                [self._translated(name, word) for word in service["command"]],
                **self._setting(name),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _setting(self, name, **variables):
        service, home = self.services[name], str(self._folder / name)
        path = [Path(sys.executable).parent, find_programs(), os.environ["PATH"]]
        machine = {key: value for key, value in os.environ.items() if key.startswith(_MACHINES_OWN)}
        image = {"HOME": home, "PATH": os.pathsep.join(map(str, path)), "PYTHONUNBUFFERED": "1"}
        own = {key: self._translated(name, value) for key, value in service["environment"].items()}
        folder = (
            self._translated(name, service["working_dir"]) if "working_dir" in service else home
        )
        return {"env": machine | image | own | variables, "cwd": folder}

    def _translated(self, name, text):
        for mount in self.services[name]["volumes"]:
            if Path(text).is_relative_to(mount["target"]):
                source = mount["source"] if mount["type"] == "bind" else self._folder / name
                return str(source / Path(text).relative_to(mount["target"]))
        for other, port in self._ports.items():
            text = text.replace(f"{other}:{port}", f"127.0.0.1:{self._local[other]}")
        text = re.sub(
            rf"(^|=|127\.0\.0\.1:){self._ports[name]}\b", rf"\g<1>{self._local[name]}", text
        )
        return text.replace("0.0.0.0", "127.0.0.1")

    def _checked_port(self, name):
        check = " ".join(self.services[name]["healthcheck"]["test"])
        return re.search(r"(?:127\.0\.0\.1:|--port=)(\d+)", check)[1]

    def _grace_s(self, name):
        period = re.fullmatch(r"(?:(\d+)m)?(\d+)s", self.services[name]["stop_grace_period"])
        return 60 * int(period[1] or 0) + int(period[2])


@contextmanager
def running_stack(infra, postgres):
    with closing(Stack(infra, postgres)) as stack:
        stack.create_databases()
        stack.start()
        yield stack


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
