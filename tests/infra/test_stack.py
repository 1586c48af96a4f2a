"""A team's deployment from end to end. It follows a real schedule, so it takes minutes."""

import asyncio
import re
from contextlib import chdir, closing
from urllib.parse import urlsplit

import httpx
import psycopg
import pytest
from playwright.sync_api import expect

from benchledger.domain.events import NightEnded, NightStarted
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Store
from tests.flows.support import configure, served
from tests.infra.stack import PATIENCE_S, Stack, running_stack
from tests.infra.support import tool
from tests.support.inboxes import Webhook
from tests.support.postgres import postgres_server
from tests.support.server import add_up

pytestmark = pytest.mark.slow


class Endpoint:
    """Worse from the second night on. A night is kept waiting until the test is ready for it."""

    def __init__(self, ledger):
        self.ledger = ledger
        self.released = 1
        self.latest = 0

    def filed(self, kind):
        with Store(self.ledger, create=False) as store:
            return [filing.event for filing in read_indexed_events(store, kind)]

    async def __call__(self, body):
        night = self.latest = len(self.filed(NightStarted))
        while night > self.released:
            await asyncio.sleep(0.1)
        return add_up(body | {"model": "acc90" if night == 1 else "acc40"})


@pytest.fixture
def alerts(infra):
    """What a webhook has received, whose URL is in keys.env."""
    with Webhook() as webhook:
        with (infra / "keys.env").open("a") as keys:
            keys.write(f"BENCHLEDGER_ALERTS='{webhook.url}'\n")
        yield webhook.messages


@pytest.fixture
def own_postgres():
    """Not the session's, since roles belong to the whole server."""
    tool("curl")
    with postgres_server() as server:
        yield server


def test_a_drop_between_two_scheduled_nights_is_reported_once_and_shows_everywhere(
    infra, project, own_postgres, server, alerts, page
):
    endpoint = server.script = Endpoint(own_postgres.url("ledger"))
    server.key = "sk-from-keys-env"
    with (infra / "keys.env").open("a") as keys:
        keys.write(f"BENCHLEDGER_API_KEY={server.key}\n")
    with chdir(project):
        model = served(server, "ours", timeout=PATIENCE_S)
        configure(server, {"production": model}, nightly={"cron": "* * * * *"})

    with running_stack(infra, own_postgres) as stack:
        check_the_boundaries(stack, own_postgres)

        [first] = stack.wait_for(lambda: ended_nights(stack))
        assert first["state"]["name"] == "Completed", first["state"]["message"]
        assert stack.run("nightly", "benchledger", "promote", "sums:production").returncode == 0
        assert alerts == []

        endpoint.released = 2
        [second] = stack.wait_for(lambda: ended_nights(stack)[1:])
        assert [night.outcome for night in endpoint.filed(NightEnded)] == ["ungated", "regression"]
        assert second["state"]["name"] == "Failed"
        assert first["auto_scheduled"]
        assert second["auto_scheduled"]
        [alert] = alerts
        assert "regression" in f"{alert['title']} {alert['message']}".lower()

        # A third night, started by hand to save a minute, is under way when the worker stops.
        prefect(stack, f"deployments/{second['deployment_id']}/create_flow_run")
        regressed = check_mlflow(stack)
        check_the_dashboard(stack, page, alert, regressed)
        stack.wait_for(lambda: endpoint.latest == 3)
        stack.wait_for(lambda: stack.is_healthy("nightly"))
        assert len(alerts) == 1

        for name in ("nightly", "dashboard"):
            assert len(stack.family(name)) > 1
            assert stack.stop(name) == (0, [])
            assert not stack.is_healthy(name)


def test_a_process_that_outlives_its_service_is_noticed(infra, own_postgres):
    with closing(Stack(infra, own_postgres)) as stack:
        stack.services["dashboard"]["command"] = ["sh", "-c", "sleep 600 & wait"]
        stack.start_service("dashboard")
        stack.wait_for(lambda: "sleep" in [each.name() for each in stack.family("dashboard")])
        assert stack.stop("dashboard")[1] == [["sleep", "600"]]


def prefect(stack, path, **body):
    login = stack.services["nightly"]["environment"]["PREFECT_API_AUTH_STRING"].split(":")
    return request("POST", f"{stack.url('prefect')}/api/{path}", json=body, auth=tuple(login))


def request(method, url, *, status=None, **options):
    # There is no TLS here, and loading the certificates would be most of each poll's work.
    options |= {"timeout": PATIENCE_S, "trust_env": False, "verify": False}
    response = httpx.request(method, url, **options)
    assert response.status_code == status if status else response.is_success, response.text
    return response


def ended_nights(stack):
    """Prefect's flow runs. On a slow machine some are skipped, because the next one is due."""
    state = {
        "type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]},
        "name": {"not_any_": ["Skipped"]},
    }
    runs = prefect(stack, "flow_runs/filter", flow_runs={"state": state}, sort="START_TIME_ASC")
    return runs.json()


def check_the_boundaries(stack, postgres):
    request("POST", f"{stack.url('prefect')}/api/deployments/filter", status=401)
    assert "<html" in request("GET", stack.url("prefect"), follow_redirects=True).text

    in_network = urlsplit(stack.services["nightly"]["environment"]["MLFLOW_TRACKING_URI"]).netloc
    request("GET", stack.url("mlflow"), headers={"Host": in_network})
    request("GET", stack.url("mlflow"), headers={"Host": "other.test"}, status=403)

    for name in ("prefect", "mlflow"):
        login = {"user": name, "password": stack.services[name]["environment"]["PGPASSWORD"]}
        with psycopg.connect(postgres.url(name), **login) as own:
            assert own.execute("SELECT count(*) FROM alembic_version").fetchone() == (1,)
        with pytest.raises(psycopg.OperationalError, match="permission denied"):
            psycopg.connect(postgres.url("ledger"), **login)


def check_mlflow(stack):
    """Returns the ledger's id of the run that regressed."""
    api = f"{stack.url('mlflow')}/api/2.0/mlflow"
    found = request("GET", f"{api}/experiments/get-by-name?experiment_name=sums").json()
    search = {"experiment_ids": [found["experiment"]["experiment_id"]]}

    def run_where(condition):
        reply = request("POST", f"{api}/runs/search", json=search | {"filter": condition})
        [run] = reply.json()["runs"]
        entries = run["data"]["metrics"] + run["data"]["tags"]
        return run["info"] | {entry["key"]: entry["value"] for entry in entries}

    worse = run_where("tags.`benchledger.verdict` = 'regression'")
    baseline = run_where(f"tags.`benchledger.run` = '{worse['benchledger.baseline']}'")
    assert worse["score"] < baseline["score"] - 0.3
    items = {"run_id": worse["run_id"], "path": "items.json"}
    table = request("GET", f"{stack.url('mlflow')}/get-artifact", params=items).json()
    assert len(table["data"]) == 40
    return worse["benchledger.run"]


def check_the_dashboard(stack, page, alert, regressed):
    page.goto(stack.url("dashboard"))
    # The next night may have begun, and then the row is of its run.
    told = re.compile("✕ Regression|An earlier run was a regression")
    expect(page.locator(".standings li")).to_contain_text(told)

    [published] = stack.services["dashboard"]["ports"]
    address = f"http://{published['host_ip']}:{published['published']}"
    link = alert["message"].partition(address)[2].split()[0]
    assert regressed in link
    page.goto(stack.url("dashboard") + link)
    expect(page.get_by_test_id("stCode").filter(has_text="ANSWER:").first).to_be_visible()
