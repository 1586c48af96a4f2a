import signal
import socket
import sys
from urllib.request import urlopen

import psutil
import pytest

from benchledger.cli.serving import serve
from benchledger.domain.errors import BenchledgerError, InputError
from tests.support.browser import free_port, running

pytestmark = pytest.mark.slow

SERVER = """
import os, subprocess, sys
from http.server import HTTPServer, SimpleHTTPRequestHandler
for detached in (False, True):
    subprocess.Popen(["sleep", "600"], start_new_session=detached)
print("greeting:", os.environ["GREETING"], flush=True)
HTTPServer((sys.argv[1], int(sys.argv[2])), SimpleHTTPRequestHandler).serve_forever()
"""
STUBBORN = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)\n" + SERVER
PARENT = """
import signal, sys
from pathlib import Path
from benchledger.cli.serving import serve
code, host, port = sys.argv[1:]
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
serve([sys.executable, "-c", code, host, port], host=host, port=int(port), title="The server",
      log=Path("logs/server.log"), env={"GREETING": "hello"})
"""


def parent(code=SERVER):
    return running([sys.executable, "-c", PARENT, code, "127.0.0.1", str(free_port())])


def alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def serve_here(code, tmp_path, host="127.0.0.1", port=None):
    command = [sys.executable, "-c", code]
    serve(command, host=host, port=port or free_port(), title="It", log=tmp_path / "server.log")


def test_the_url_is_printed_once_it_answers_and_the_servers_output_goes_to_the_log(tmp_path):
    with parent() as (process, url):
        with urlopen(url) as reply:
            assert reply.status == 200
        process.terminate()
        assert process.communicate() == ("", "Press Ctrl-C to stop it.\n")
    assert "greeting: hello" in (tmp_path / "logs" / "server.log").read_text()


@pytest.mark.parametrize(
    ("number", "code"),
    [(signal.SIGINT, SERVER), (signal.SIGHUP, SERVER), (signal.SIGTERM, STUBBORN)],
    ids=["ctrl-c", "closed terminal", "sigterm, which the server ignores"],
)
def test_a_signal_ends_every_descendant_and_is_no_failure(number, code):
    with parent(code) as (process, _):
        family = psutil.Process(process.pid).children(recursive=True)
        assert len(family) == 3
        process.send_signal(number)
        assert process.wait(30) == 0
    assert not any(map(alive, family))


def test_a_server_that_dies_is_reported_with_its_last_words_and_leaves_no_orphan(tmp_path):
    code = "import subprocess, sys; print(subprocess.Popen(['sleep', '600']).pid); sys.exit(7)"
    with pytest.raises(BenchledgerError, match=r"exit code 7\. Its log is .*server\.log") as raised:
        serve_here(code, tmp_path)
    orphan = int(str(raised.value).splitlines()[-1])
    waiting = [process for process in psutil.process_iter() if process.pid == orphan]
    assert not any(map(alive, psutil.wait_procs(waiting, timeout=1)[1]))


def test_a_taken_port_is_refused_before_anything_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(InputError, match=f"Port {port} is in use.*--port"):
            serve_here("", tmp_path, port=port)
    assert not (tmp_path / "server.log").exists()


@pytest.mark.parametrize(("host", "warned"), [("0.0.0.0", True), ("localhost", False)])
def test_only_a_host_beyond_loopback_gets_a_warning(host, warned, tmp_path, capsys):
    with pytest.raises(BenchledgerError, match="stopped by itself"):
        serve_here("", tmp_path, host=host)
    assert ("no login" in capsys.readouterr().err) == warned
