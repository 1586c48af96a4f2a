import json
import socket
from pathlib import Path
from typing import get_args

import pytest
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

from benchledger.config.project import Project
from benchledger.dashboards.access import Access, read_access
from benchledger.domain.errors import InputError
from benchledger.domain.markup import Page
from benchledger.quality.labels import read_labels
from tests.dashboards.identity import CLIENT, provider
from tests.dashboards.ledgers import record
from tests.dashboards.releases import release
from tests.dashboards.series import record_series
from tests.dashboards.visitor import Visitor, serving
from tests.support.browser import free_port


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def write_secrets(text):
    Path(".streamlit").mkdir(exist_ok=True)
    Path(".streamlit/secrets.toml").write_text(text)


def configure_login(port, issuer, prefix=""):
    write_secrets(f"""[auth]
        redirect_uri = "http://127.0.0.1:{port}{prefix}/oauth2callback"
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


def test_a_login_leads_to_the_link_and_ends_in_every_tab(page, cli, store, tmp_path):
    release(cli)
    [run] = record_series(store, {f"q{n}": "." for n in range(12)}, benchmark="other")
    port = free_port()
    url = f"http://127.0.0.1:{port}/evals"
    link, label = f"{url}/run?run={run.run}&item=q7", f"{url}/label?benchmark=sums"
    Path("benchledger.yaml").write_text(f"dashboard: {{url: '{url}', allow: team.example}}")
    log_in, log_out = (page.get_by_role("button", name=name) for name in ("Log in", "Log out"))
    with provider() as identity:
        configure_login(port, identity.url, "/evals")
        with serving(tmp_path, port) as order:
            page.goto(link)
            identity.refusal = {"error": "access_denied"}
            log_in.click()
            expect(page.get_by_role("alert")).to_contain_text("The login was cancelled")
            identity.refusal, identity.claims = None, {"email": "guest@other.example"}
            log_in.click()
            expect(page.get_by_text("guest@other.example is not allowed")).to_be_visible()
            log_out.click()
            expect(page.get_by_text("Log in to see")).to_be_visible()
            identity.claims = {"email": "zoë@team.example"}
            log_in.click()
            item = page.get_by_text("Item q7", exact=True)
            # Back returns to a number of pixels, so the page must have its full height first.
            visitor = Visitor(page, url)
            expect(item).to_be_attached()
            visitor.charts_drawn()
            expect(item).to_be_in_viewport()
            page.get_by_test_id("stTopNavLink").filter(has_text="Items").click()
            page.wait_for_url(f"{url}/items?benchmark=other*")
            expect(visitor.main.get_by_role("heading", level=2)).to_have_text("Items")
            visitor.drawn()
            page.go_back()
            expect(item).to_be_in_viewport()

            order("wait", 13)
            expect(page.get_by_text("Your login has ended")).to_be_visible()
            assert page.url.startswith(link)
            log_in.click()
            expect(item).to_be_in_viewport()

            # This tab hears nothing of the logout, so only the server stands in its way.
            other, file = page.context.new_page(), f"{url}/media/absent.csv"
            other.route("**/host-config", lambda route: route.fulfill(json={}))
            with other.expect_websocket() as opened:
                other.goto(label)
            expect(other.get_by_label("Your name")).to_have_value("zoë@team.example")
            expect(other.get_by_label("Your name")).to_be_disabled()
            other.get_by_role("button", name="Pass").click()
            expect(other.get_by_text("You have graded 1 answer")).to_be_visible()
            cookies = page.context.cookies()
            assert page.request.get(file).status == 404
            log_out.click()
            expect(page.get_by_text("Log in to see")).to_be_visible()
            other.get_by_role("button", name="Fail").dispatch_event("click")
            if not opened.value.is_closed():
                opened.value.wait_for_event("close")
            assert list(read_labels(store, "sums").values()) == [{"zoë@team.example": 1}]

            page.context.add_cookies(cookies)
            assert page.request.get(file).status == 401
            other.unroute("**/host-config")
            expect(other.get_by_text("Your login has ended")).to_be_visible()
            assert other.url.startswith(label)
            assert len(identity.logouts) == 2


@pytest.mark.parametrize(
    ("claims", "refusal"),
    [
        ({"email": "A@Team.example"}, None),
        ({"email": "guest@other.example", "email_verified": True}, None),
        ({"email": "a@team.example", "email_verified": False}, "has not verified"),
        ({"email": "a@team.example", "email_verified": "False"}, "has not verified"),
        ({"email": "a@notteam.example"}, "is not allowed"),
        ({"email": "a@sub.team.example"}, "is not allowed"),
        ({"email": "a@other.example"}, "is not allowed"),
        ({"name": "team.example"}, "no email address"),
    ],
)
def test_the_list_admits_whole_domains_and_single_addresses(claims, refusal):
    found = Access(True, ["@team.example", "guest@other.example"]).refusal(claims)
    assert refusal in found if refusal else found is None


@pytest.mark.parametrize(
    ("allow", "message"),
    [
        ("[]", "is empty"),
        ("['*@team.example']", "write team.example"),
        *(
            (f"[ok.example, '{entry}']", "matches no address")
            for entry in (
                *("*", "*.team.example", ".team.example", "team.example.", "ann", "ann@", "@"),
                *("a*@team.example", "a@b@team.example", "https://team.example"),
                *("a@team.example, b@team.example", "Ann <ann@team.example>", "mailto:a@b.example"),
            )
        ),
    ],
)
def test_a_list_that_misleads_stops_the_dashboard_but_still_loads(allow, message):
    Path("benchledger.yaml").write_text(f"dashboard: {{allow: {allow}}}")
    configure_login(8501, "http://127.0.0.1:8501")
    project = Project.find()
    with pytest.raises(InputError, match=message):
        read_access(project, "127.0.0.1", writes=False)


def test_addresses_as_they_really_are_can_be_listed():
    allow = ["Team.example", "@corp", "o'neil+evals@team.example", "zoë@büro.example"]
    Path("benchledger.yaml").write_text(json.dumps({"dashboard": {"allow": allow}}))
    configure_login("{port}", "http://127.0.0.1:8501")
    assert list(read_access(Project.find(), "127.0.0.1", writes=False).allow) == allow


def test_a_redirect_that_misses_the_dashboards_path_is_refused():
    Path("benchledger.yaml").write_text("dashboard: {url: 'http://127.0.0.1:8501/evals'}")
    configure_login(8501, "http://127.0.0.1:8501")
    with pytest.raises(InputError, match="8501/evals/oauth2callback"):
        read_access(Project.find(), "127.0.0.1", writes=False)


@pytest.mark.parametrize(("host", "warned"), [("127.0.0.1", False), ("0.0.0.0", True)])
def test_the_page_warns_when_it_is_exposed_without_a_login(host, warned):
    app = visit("overview", read_access(Project.find(), host, writes=False))
    assert any("no login" in each.value for each in app.warning) == warned


@pytest.mark.parametrize("login", [False, True])
def test_the_command_warns_of_a_public_address_unless_there_is_a_login(cli, login):
    Path("benchledger.yaml").write_text("dashboard: {url: 'https://evals.example'}")
    # A port that is taken stops the command after its warnings, and so spares a server's start.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        if login:
            configure_login(port, f"http://127.0.0.1:{port}")
        said = " ".join(cli("dashboard", "--port", port).err.split())
    assert "is in use" in said
    assert ("no login" in said) != login


@pytest.mark.parametrize(
    ("secrets", "message"),
    [("", "needs a login"), ("[auth", "as TOML"), ("[auth]\nclient_id = 'x'", "cookie_secret")],
)
def test_a_login_that_is_half_set_up_is_refused(secrets, message):
    Path("benchledger.yaml").write_text("dashboard: {allow: team.example}")
    write_secrets(secrets)
    with pytest.raises(InputError, match=message):
        read_access(Project.find(), "127.0.0.1", writes=False)
