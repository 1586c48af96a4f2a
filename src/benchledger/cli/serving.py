"""Runs a web server as a child process, until the user stops it."""

import errno
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from benchledger.cli.output import note, say
from benchledger.domain.errors import BenchledgerError, InputError
from benchledger.processes.process_tree import end_process_group
from benchledger.processes.signals import signal_handlers

_POLL_S = 0.1
_LOG_LINES = 10


def serve(
    command: list[str],
    *,
    host: str,
    port: int,
    title: str,
    log: Path,
    env: Mapping[str, str] | None = None,
    guarded: bool = False,
) -> None:
    """Run `command`, which listens on `host` and `port`. Returns after Ctrl-C or SIGTERM.

    `title` starts a sentence, as in "The dashboard". `env` adds to this process's environment.
    A `guarded` server may listen beyond the loopback without a warning.
    """
    address = _free_address(host, port)
    if not (address.is_loopback or guarded):
        note(f"Warning: anyone who can reach {host} can use this server, with no login.", "yellow")
    if address.is_unspecified:
        host = "127.0.0.1" if address.version == 4 else "::1"
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    # Signals are only noted, so that a second Ctrl-C cannot cut the clean-up short.
    stop: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = dict.fromkeys(numbers, lambda number, _: stop.append(number))
    with signal_handlers(handlers), _child_process(command, log, env or {}) as child:
        ready = False
        while not stop:
            if child.poll() is not None:
                raise BenchledgerError(_exit_message(title, child.returncode, log))
            if not ready and (ready := _is_responding(host, port)):
                say(f"{title} is at {url}")
                note("Press Ctrl-C to stop it.", "dim")
            time.sleep(_POLL_S)


def _free_address(host: str, port: int) -> IPv4Address | IPv6Address:
    """Check that the port is free, since another program on it would pass for our server."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            return ip_address(probe.getsockname()[0])
    except (OSError, TypeError) as error:  # A name that IDNA cannot encode is a TypeError.
        code = getattr(error, "errno", None)
        if code == errno.EADDRINUSE:
            problem = f"Port {port} is in use on {host}. Choose another with --port."
        elif code == errno.EACCES:
            problem = f"You may not listen on port {port}. Choose one above 1023 with --port."
        else:
            problem = f"{host} is not an address of this machine. Try --host 127.0.0.1."
        raise InputError(problem) from error


@contextmanager
def _child_process(
    command: list[str], log: Path, env: Mapping[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    try:
        log.parent.mkdir(parents=True, exist_ok=True)
        output = log.open("wb")
    except OSError as error:
        raise InputError(f"Cannot write the log {log}: {error.strerror}.") from error
    with output:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env={**os.environ, **env},
            start_new_session=True,
        )
    try:
        yield child
    finally:
        end_process_group(child)


def _is_responding(host: str, port: int) -> bool:
    """Whether the server replies to a request. It may bind its port long before it can."""
    try:
        with closing(HTTPConnection(host, port, timeout=1)) as connection:
            connection.request("GET", "/")
            connection.getresponse().read()
    except (OSError, HTTPException):
        return False
    return True


def _exit_message(title: str, code: int, log: Path) -> str:
    cause = f"signal {-code}" if code < 0 else f"exit code {code}"
    last = log.read_text(errors="replace").strip().splitlines()[-_LOG_LINES:]
    return "\n".join([f"{title} stopped by itself, with {cause}. Its log is {log}", *last])
