import sys
from pathlib import Path
from typing import get_args

import pytest
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

from benchledger.config.project import Project
from benchledger.dashboards.access import Access, read_access
from benchledger.domain.errors import InputError
from benchledger.domain.markup import Page
from tests.dashboards.identity import CLIENT, provider
from tests.dashboards.ledgers import record
from tests.support.browser import free_port, running


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def write_secrets(text):
    Path(".streamlit").mkdir(exist_ok=True)
    Path(".streamlit/secrets.toml").write_text(text)


def configure_login(port, issuer):
    write_secrets(f"""[auth]
        redirect_uri = "http://127.0.0.1:{port}/oauth2callback"
        cookie_secret = "{"x" * 40}"
        client_id = "{CLIENT}"
        client_secret = "unused"
        server_metadata_url = "{issuer}/.well-known/openid-configuration"
    """)


def visit(page, access):
    script = f"from benchledger.dashboards.app import Access, main\nmain({page!r}, {access!r})"
    app = AppTest.from_string(script, default_timeout=120).run()
    assert not app.exception
    return app


@pytest.mark.parametrize("name", get_args(Page))
def test_no_page_is_drawn_before_the_login(store, name):
    record(store, 0)
    app = visit(name, Access(login=True, exposed=True))
    assert [button.label for button in app.button] == ["Log in"]
    assert [*app.header, *app.dataframe, *app.selectbox, *app.warning] == []


def test_only_an_allowed_account_gets_in_and_labels_under_its_own_name(page, store):
    record(store, 0)
    port = free_port()
    Path("benchledger.yaml").write_text("dashboard: {allow: team.example}")
    command = [sys.executable, "-m", "benchledger", "dashboard", "--allow-writes", f"--port={port}"]
    with provider() as identity:
        configure_login(port, identity.url)
        with running(command) as (_, url):
            page.goto(url)
            identity.claims = {"email": "guest@other.example"}
            page.get_by_role("button", name="Log in").click()
            expect(page.get_by_text("no verified address")).to_be_visible()
            expect(page.get_by_text("Regressions")).to_have_count(0)

            page.get_by_role("button", name="Log out").click()
            identity.claims = {"email": "member@team.example"}
            page.get_by_role("button", name="Log in").click()
            expect(page.get_by_text("Regressions")).to_be_visible()
            page.get_by_role("link", name="Label").click()
            expect(page.get_by_label("Your name")).to_have_value("member@team.example")
            expect(page.get_by_label("Your name")).to_be_disabled()


@pytest.mark.parametrize(
    ("claims", "admitted"),
    [
        ({"email": "A@Team.example"}, True),
        ({"email": "guest@other.example", "email_verified": True}, True),
        ({"email": "a@team.example", "email_verified": False}, False),
        ({"email": "a@notteam.example"}, False),
        ({"email": "a@other.example"}, False),
        ({"name": "team.example"}, False),
    ],
)
def test_the_list_admits_whole_domains_and_single_addresses(claims, admitted):
    assert Access(True, ["@team.example", "guest@other.example"]).admits(claims) == admitted


@pytest.mark.parametrize(("host", "warned"), [("127.0.0.1", False), ("0.0.0.0", True)])
def test_the_page_warns_when_it_is_exposed_without_a_login(host, warned):
    app = visit("overview", read_access(Project.find(), host, writes=False))
    assert any("no login" in each.value for each in app.warning) == warned


@pytest.mark.slow
@pytest.mark.parametrize("login", [False, True])
def test_the_command_warns_of_a_public_address_unless_there_is_a_login(login):
    port = free_port()
    Path("benchledger.yaml").write_text("dashboard: {url: 'https://evals.example'}")
    if login:
        configure_login(port, f"http://127.0.0.1:{port}")
    command = [sys.executable, "-m", "benchledger", "dashboard", f"--port={port}"]
    with running(command) as (process, _):
        process.terminate()
        assert ("no login" in process.stderr.read()) != login


@pytest.mark.parametrize(
    ("secrets", "message"),
    [("", "needs a login"), ("[auth", "as TOML"), ("[auth]\nclient_id = 'x'", "cookie_secret")],
)
def test_a_login_that_is_half_set_up_is_refused(secrets, message):
    Path("benchledger.yaml").write_text("dashboard: {allow: team.example}")
    write_secrets(secrets)
    with pytest.raises(InputError, match=message):
        read_access(Project.find(), "127.0.0.1", writes=False)
