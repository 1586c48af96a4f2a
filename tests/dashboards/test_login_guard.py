"""The guard in front of a small application, with a real provider on the loopback."""

import time
from base64 import b64encode
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient
from starlette.websockets import WebSocket, WebSocketDisconnect

from benchledger.config.settings import DashboardSettings
from benchledger.dashboards import login_guard
from benchledger.dashboards.access import VISITOR, Access
from benchledger.dashboards.login_guard import LoginGuard
from benchledger.dashboards.login_provider import IdentityProvider
from tests.dashboards.identity import CLIENT, provider

ORIGIN, SECRET = "https://evals.example", "hush_hush"
FILE, SOCKET = "/team/media/results.csv", "wss://evals.example/team/_stcore/stream"


async def pages(scope, receive, send):
    """Answer every request, and every message of a WebSocket, with the visitor's name."""
    name = dict(scope["headers"]).get(VISITOR.encode(), b"").decode()
    if scope["type"] == "http":
        await PlainTextResponse(f"Results for {name}")(scope, receive, send)
        return
    socket = WebSocket(scope, receive, send)
    await socket.accept()
    async for _ in socket.iter_text():
        await socket.send_text(name)


@pytest.fixture
def identity():
    with provider() as server:
        server.claims = {"email": "ann@team.example"}
        yield server


def start(identity, **more):
    auth = {
        "redirect_uri": f"{ORIGIN}/team/oauth2callback",
        "cookie_secret": "x" * 40,
        "client_id": CLIENT,
        "client_secret": SECRET,
        "server_metadata_url": f"{identity.url}/.well-known/openid-configuration",
    }
    settings = DashboardSettings(url=f"{ORIGIN}/team", login_hours=2)
    access = Access(login=True, allow=["team.example"])
    return LoginGuard(pages, access, IdentityProvider(auth | more, 443), settings)


def browser(server, cookies=None):
    return TestClient(server, ORIGIN, follow_redirects=False, cookies=cookies)


def through_provider(reply):
    """Follow a redirect to the provider, and return the URL that it sends the visitor back to."""
    address = urlsplit(reply.headers["location"])
    connection = HTTPConnection(address.netloc)
    connection.request("GET", f"{address.path}?{address.query}")
    with connection.getresponse() as answer:
        return answer.headers["Location"]


def log_in(tab, link="/team/"):
    return tab.get(through_provider(tab.post(link)))


def assert_shut_out(tab):
    assert tab.get(FILE).status_code in (401, 403)
    assert "Results" not in tab.get("/team/run").text
    with pytest.raises(WebSocketDisconnect), tab.websocket_connect(SOCKET):
        pass


def test_only_the_health_check_answers_without_a_login(identity):
    tab = browser(start(identity))
    tab.headers[VISITOR] = "boss"
    assert_shut_out(tab)
    assert tab.post("/team/_stcore/agent/interact").status_code == 401
    assert "Results" in tab.get("/team/_stcore/health").text

    cookie = log_in(tab).headers["set-cookie"]
    assert all(flag in cookie for flag in ("HttpOnly", "Secure", "Path=/team", "SameSite=lax"))
    download = tab.get(FILE)
    assert download.text == "Results for ann%40team.example"
    assert download.headers["cache-control"] == "no-store"


def test_each_tab_returns_to_its_own_link_however_long(identity):
    tab = browser(start(identity))
    links = ["/team/run?run=7f&item=a%26b%20%C3%A9", "/team/trends?" + "&".join(["model=m"] * 900)]
    assert 'action="/team/run?run=7f&amp;item=a%26b%20%C3%A9"' in tab.get(links[0]).text
    callbacks = [through_provider(tab.post(link)) for link in links]
    assert [tab.get(url).headers["location"] for url in callbacks] == links
    assert tab.post(links[0]).headers["location"] == links[0]


@pytest.mark.parametrize(
    "path", ["//other.example/run", "/team//other.example", "/teams/run", FILE]
)
def test_an_address_that_is_no_page_leads_home(identity, path):
    tab = browser(start(identity))
    assert 'action="/team/"' in tab.get(ORIGIN + path).text
    assert tab.post(ORIGIN + path).status_code == 401


def test_a_logout_ends_the_accounts_logins_and_nobody_elses(identity):
    server = start(identity, logout_params={"logout_hint": "{email}", "client_id": "", "x": "{x}"})
    laptop, phone, colleague = browser(server), browser(server), browser(server)
    log_in(laptop), log_in(phone)
    identity.claims = {"email": "bo@team.example", "sub": "2"}
    log_in(colleague)
    copy = browser(server, dict(laptop.cookies))
    with copy.websocket_connect(SOCKET) as socket:
        socket.send_text("rerun")
        assert socket.receive_text() == "ann%40team.example"
        back = laptop.get(through_provider(laptop.get("/team/auth/logout")))
        socket.send_text("rerun")
        with pytest.raises(WebSocketDisconnect):
            socket.receive_text()
    assert back.headers["location"] == "/team/"
    assert identity.logouts[0]["logout_hint"] == "ann@team.example"
    assert set(identity.logouts[0]) == {"logout_hint", "id_token_hint", "post_logout_redirect_uri"}
    for tab in (laptop, phone, copy, browser(start(identity), dict(copy.cookies))):
        assert_shut_out(tab)
    assert colleague.get(FILE).status_code == 200


def test_an_account_keeps_only_its_latest_logins(identity, monkeypatch):
    monkeypatch.setattr(login_guard, "_MOST_LOGINS_OF_ACCOUNT", 2)
    server = start(identity)
    tabs = [browser(server) for _ in range(3)]
    for tab in tabs:
        log_in(tab)
    assert [tab.get(FILE).status_code for tab in tabs] == [401, 200, 200]


def test_back_through_the_provider_is_no_failure(identity):
    tab = browser(start(identity))
    callback = through_provider(tab.post("/team/"))
    assert [tab.get(callback).status_code for _ in range(2)] == [303, 303]


def test_metadata_of_another_issuer_is_named_as_the_cause(identity):
    identity.metadata = {"issuer": "https://id.example/{tenantid}/v2.0"}
    assert "must start with the issuer" in browser(start(identity)).post("/team/").text


def test_a_login_ends_on_time_in_an_open_tab_too(identity, monkeypatch):
    tab = browser(start(identity))
    log_in(tab)

    def wait(hours):
        now = time.time() + hours * 3600
        monkeypatch.setattr(login_guard, "time", SimpleNamespace(time=lambda: now))

    with tab.websocket_connect(SOCKET) as socket:
        wait(1.9)
        socket.send_text("rerun")
        assert socket.receive_text()
        wait(2.1)
        socket.send_text("rerun")
        with pytest.raises(WebSocketDisconnect):
            socket.receive_text()
    assert_shut_out(tab)
    assert "Your login has ended" in tab.get("/team/").text


QUOTED = f"{SECRET} {b64encode(f'{CLIENT}:{SECRET}'.encode()).decode()}"


@pytest.mark.parametrize(
    ("fault", "value", "cause"),
    [
        (
            "refusal",
            {"error": "access_denied", "error_description": "<b>No"},
            "denied: &lt;b&gt;No",
        ),
        ("token_reply", ({"error": "invalid_client", "error_description": QUOTED}, 401), "_secret"),
        ("token_reply", ({"error": SECRET}, 400), "refused"),
        ("token_reply", (QUOTED, 401), "client_secret"),
        ("token_reply", ({"error": "redirect_uri_mismatch"}, 400), "redirect_uri in"),
        ("token_reply", ({}, 503), "HTTP 503"),
        ("token_reply", ({"access_token": "a"}, 200), "no ID token"),
        ("claims", {"exp": 1}, "ID token is not valid"),
        ("claims", {"iss": "https://other.example"}, "ID token is not valid"),
        ("claims", {"nonce": "another"}, "ID token is not valid"),
        ("claims", {"aud": "another"}, "ID token is not valid"),
        ("claims", {"email": "ann@team.example", "email_verified": False}, "not verified"),
        ("claims", {"email": "ann@other.example"}, "ann@other.example is not allowed"),
    ],
)
def test_a_failed_login_says_why_and_keeps_the_link(identity, caplog, fault, value, cause):
    setattr(identity, fault, value)
    tab = browser(start(identity))
    reply = log_in(tab, "/team/run?run=7f")
    shown = (tab.get(reply.headers["location"]) if reply.is_redirect else reply).text
    assert cause in shown
    assert 'action="/team/run?run=7f"' in shown
    assert "A login" in caplog.text
    assert not [secret for secret in QUOTED.split() if secret in shown + caplog.text]
    assert_shut_out(tab)


def test_a_provider_that_is_down_stops_a_login_but_no_logout(identity):
    tab = browser(start(identity))
    log_in(tab)
    copy = browser(tab.app, dict(tab.cookies))
    identity.shutdown()
    identity.server_close()
    assert tab.get("/team/auth/logout").headers["location"] == "/team/"
    assert_shut_out(copy)
    assert "cannot be reached" in tab.post("/team/").text


def test_a_login_counts_only_in_the_browser_and_at_the_address_where_it_began(identity):
    server = start(identity)
    tab, stranger = browser(server), browser(server)
    assert "began in another browser" in stranger.get(through_provider(tab.post("/team/"))).text
    assert_shut_out(stranger)
    elsewhere = tab.post("/team/", headers={"Origin": "http://localhost:8501"})
    assert f"redirect_uri in secrets.toml leads to {ORIGIN}" in elsewhere.text
