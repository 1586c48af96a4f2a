import re
import stat

import pytest

from benchledger._environment import NO_TELEMETRY
from tests.infra.support import REPOSITORY, compose_config, edit, run, services_of

PASSWORDS = ["POSTGRES", "LEDGER_DB", "PREFECT_DB", "MLFLOW_DB", "PREFECT_LOGIN"]


def password(infra, name):
    return re.search(rf"^{name}_PASSWORD=(\w+)$", (infra / ".env").read_text(), re.MULTILINE)[1]


def holders(services, secret):
    return {name for name, service in services.items() if secret in str(service)}


def test_compose_accepts_the_file_and_publishes_on_loopback_only(infra):
    services = services_of(infra)
    published = {
        (name, port.get("host_ip"), port["published"])
        for name, service in services.items()
        for port in service.get("ports", ())
    }
    assert published == {
        ("dashboard", "127.0.0.1", "8501"),
        ("mlflow", "127.0.0.1", "5000"),
        ("prefect", "127.0.0.1", "4200"),
    }
    assert all(service["healthcheck"]["test"] for service in services.values())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("healthcheck:", "health_check:", "health_check"),
        ("- mlflow:/data", "- tracking:/data", "undefined volume tracking"),
        ("prefect: {condition", "scheduler: {condition", 'undefined service "scheduler"'),
    ],
)
def test_compose_refuses_a_broken_file(infra, old, new, message):
    edit(infra / "compose.yaml", old, new)
    done = compose_config(infra)
    assert done.returncode != 0
    assert message in done.stderr


@pytest.mark.parametrize("name", PASSWORDS)
@pytest.mark.parametrize("line", ["", "{}_PASSWORD="])
def test_a_missing_or_empty_password_is_refused(infra, name, line):
    edit(infra / ".env", f"{name}_PASSWORD={password(infra, name)}", line.format(name))
    done = compose_config(infra)
    assert done.returncode != 0
    assert f"{name}_PASSWORD is missing a value: run ./configure first" in done.stderr


def test_each_secret_reaches_only_the_services_that_need_it(infra):
    keys = infra / "keys.env"
    edit(keys, "# OPENAI_API_KEY='...'", "OPENAI_API_KEY='sk-ours'")
    edit(keys, "# BENCHLEDGER_ALERTS='slack://...'", "BENCHLEDGER_ALERTS='json://127.0.0.1/#a'")
    services = services_of(infra)
    assert holders(services, "sk-ours") == holders(services, "json://127.0.0.1/#a") == {"nightly"}
    assert {name: holders(services, password(infra, name)) for name in PASSWORDS} == {
        "POSTGRES": {"postgres"},
        "LEDGER_DB": {"postgres", "nightly", "dashboard"},
        "PREFECT_DB": {"postgres", "prefect"},
        "MLFLOW_DB": {"postgres", "mlflow"},
        "PREFECT_LOGIN": {"prefect", "nightly"},
    }
    assert {stat.S_IMODE(file.stat().st_mode) for file in (keys, infra / ".env")} == {0o600}


def test_the_servers_that_benchledger_does_not_start_have_their_telemetry_off(infra):
    services = services_of(infra)
    for name in ("prefect", "mlflow"):
        for variables in NO_TELEMETRY.values():
            assert variables.items() <= services[name]["environment"].items()


def test_the_image_is_pinned_and_not_root_and_has_the_python_that_ci_installs_on(infra, project):
    dockerfile = (infra / "Dockerfile").read_text()
    assert re.findall(r"^USER (.*)", dockerfile, re.MULTILINE)[-1] == "1000:1000"
    assert re.search(r"pip install .*-c \S*constraints.txt", dockerfile)
    python = re.search(r"^FROM python:([\d.]+)", dockerfile, re.MULTILINE)[1]
    assert f"python={python}" in (REPOSITORY / ".ci" / "tools.txt").read_text().splitlines()
    owner = project.stat()
    assert services_of(infra)["nightly"]["user"] == f"{owner.st_uid}:{owner.st_gid}"


def test_configure_needs_a_project_and_never_replaces_passwords(infra, project):
    before = (infra / ".env").read_text()
    for folder, message in [(project, ".env exists"), (infra, "has no benchledger.yaml")]:
        done = run(infra / "configure", folder)
        assert done.returncode == 2
        assert message in done.stderr
    assert (infra / ".env").read_text() == before
