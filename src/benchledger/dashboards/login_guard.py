"""Keeps every request from Streamlit unless it comes with an admitted login.

Streamlit's own login is a signed cookie, which nothing can revoke, and which guards no download.
Here the cookie is a random key to a login in the server's memory. So logging out, the time limit
and a restart each make every copy of it worthless.
"""

import logging
import secrets
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple, get_args
from urllib.parse import quote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from benchledger.config.settings import DashboardSettings
from benchledger.dashboards.access import CALLBACK, VISITOR, Access, origin_of
from benchledger.dashboards.login_provider import Account, IdentityProvider, LoginError
from benchledger.domain.hashing import text_hash
from benchledger.domain.markup import Page
from benchledger.formats.html_templates import load_templates

# Where `st.login` and `st.logout` send the browser.
_LOGIN, _LOGOUT = "/auth/login", "/auth/logout"
_HEALTH = "/_stcore/health"
_PAGES = {"/", *(f"/{name}" for name in get_args(Page))}
_MOST_LINKS = 1000
_MOST_LOGINS_OF_ACCOUNT = 20
_DAY_S = 24 * 3600
_LOG = logging.getLogger(__name__)


class _Login(NamedTuple):
    account: Account
    ends: float
    link: str
    refusal: str | None
    """A refused account has a login too, so that it can log out of the provider."""


class _Logins:
    """The logins that have not ended, by the keys that their cookies hold."""

    def __init__(self) -> None:
        self._by_key: dict[str, _Login] = {}

    def add(self, login: _Login) -> str:
        self._by_key = {key: each for key, each in self._by_key.items() if self.get(key)}
        # Whoever the provider knows can log in again and again, even if only to be refused.
        for key in self._keys_of(login.account)[: 1 - _MOST_LOGINS_OF_ACCOUNT]:
            self.end(key)
        self._by_key[key := secrets.token_urlsafe(32)] = login
        return key

    def get(self, key: str) -> _Login | None:
        login = self._by_key.get(key)
        return login if login and time.time() < login.ends else None

    def end(self, key: str) -> None:
        self._by_key.pop(key, None)

    def end_everywhere(self, account: Account) -> None:
        for key in self._keys_of(account):
            self.end(key)

    def _keys_of(self, account: Account) -> list[str]:
        subject = account.claims["sub"]
        return [key for key, each in self._by_key.items() if each.account.claims["sub"] == subject]


class LoginGuard:
    """ASGI middleware that serves the login's pages itself, and passes on admitted requests."""

    def __init__(
        self, app: ASGIApp, access: Access, provider: IdentityProvider, settings: DashboardSettings
    ) -> None:
        self._app, self._access, self._provider = app, access, provider
        self._prefix, self._lifetime_s = urlsplit(settings.url).path, settings.login_hours * 3600
        self._home, self._origin = f"{self._prefix}/", origin_of(provider.redirect_uri)
        # Browsers share cookies between the ports of a host, which may serve several dashboards.
        self._cookie = f"benchledger_{text_hash(provider.redirect_uri)[:8]}"
        self._logins = _Logins()
        self._links: dict[str, str] = {}
        self._template = load_templates(__package__).get_template("login.html")
        self._serve_login = SessionMiddleware(
            self._respond,
            provider.cookie_secret,
            f"{self._cookie}_pending",
            max_age=3600,
            path=self._prefix or "/",
            https_only=self._origin.startswith("https:"),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == self._prefix + _HEALTH:
            await self._app(scope, receive, send)
            return
        key, route = self._key(scope), self._route(scope)
        login = self._logins.get(key)
        name = login.account.name if login and not login.refusal else ""
        MutableHeaders(scope=scope)[VISITOR] = quote(name)
        if scope["type"] == "websocket":
            await (partial(self._connect, key) if name else WebSocketClose())(scope, receive, send)
        elif not name or route in (_LOGIN, _LOGOUT, CALLBACK) or _is_login_form(scope, route):
            await self._serve_login(scope, receive, _uncached(send))
        else:
            await self._app(
                scope, receive, send if route.startswith("/static/") else _uncached(send)
            )

    async def _connect(self, key: str, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass a tab's messages in both directions for as long as its login lasts.

        A check in the pages would miss callbacks, fragments and downloads, which run without them.
        """

        async def receive_while_logged_in() -> Message:
            message = await receive()
            if message["type"] != "websocket.receive" or self._logins.get(key):
                return message
            await send({"type": "websocket.close", "code": 1008})
            return {"type": "websocket.disconnect", "code": 1008}

        async def send_while_logged_in(message: Message) -> None:
            if message["type"] != "websocket.send" or self._logins.get(key):
                await send(message)

        await self._app(scope, receive_while_logged_in, send_while_logged_in)

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, route = Request(scope), self._route(scope)
        # The link is rebuilt from a page's name, so that it can lead nowhere else.
        query = scope["query_string"].decode("latin-1")
        link = f"{self._prefix}{route}?{query}".removesuffix("?") if route in _PAGES else self._home
        if route == CALLBACK:
            response = await self._finish(request)
        elif route == _LOGOUT:
            response = await self._log_out(request)
        elif route == _LOGIN or _is_login_form(scope, route):
            response = await self._begin(request, link)
        elif login := self._logins.get(self._key(scope)):
            response = self._page(link, 403, login.refusal, can_log_out=True)
        else:
            # A load balancer may ask for a page, and take anything but 200 for a broken server.
            status = 200 if route in _PAGES else 401
            response = self._page(link, status, has_ended=bool(self._key(scope)))
        await response(scope, receive, send)

    async def _begin(self, request: Request, link: str) -> Response:
        if self._is_admitted(request):  # Another tab has logged in meanwhile.
            return RedirectResponse(link, 303)
        origin = request.headers.get("origin", "null")
        if origin not in ("null", self._origin):
            problem = (
                f"You opened the dashboard at {origin}, but redirect_uri in secrets.toml leads to "
                f"{self._origin}. Open it there, or correct redirect_uri."
            )
            return self._failure(link, problem)
        try:
            url, state = await self._provider.begin(request)
        except LoginError as error:
            return self._failure(link, str(error))
        self._remember(state, link)
        return RedirectResponse(url, 303)

    async def _finish(self, request: Request) -> Response:
        if not request.query_params:  # The provider has logged the visitor out.
            return RedirectResponse(self._recall(request.session.pop("logout", "")), 303)
        link = self._recall(request.query_params.get("state", ""))
        try:
            account = await self._provider.finish(request)
        except LoginError as error:
            if self._is_admitted(request):  # Back has led through the provider a second time.
                return RedirectResponse(link, 303)
            return self._failure(link, str(error))
        if refusal := self._access.refusal(account.claims):
            _LOG.warning("A login was refused: %r", refusal)
        self._logins.end(self._key(request.scope))
        response = RedirectResponse(link, 303)
        response.set_cookie(
            self._cookie,
            self._logins.add(_Login(account, time.time() + self._lifetime_s, link, refusal)),
            # It outlasts the login, so that the visitor can be told that the login has ended.
            max_age=int(self._lifetime_s) + _DAY_S,
            path=self._prefix or "/",
            secure=self._origin.startswith("https:"),
            httponly=True,
        )
        return response

    async def _log_out(self, request: Request) -> Response:
        link, url = self._home, None
        if login := self._logins.get(self._key(request.scope)):
            self._logins.end_everywhere(login.account)
            link = login.link if login.refusal else link  # Another account may yet get there.
            with suppress(LoginError):  # The login has ended here, even if the provider is down.
                url = await self._provider.logout_url(login.account)
        if url:
            request.session["logout"] = secrets.token_urlsafe()
            self._remember(request.session["logout"], link)
        response = RedirectResponse(url or link, 303)
        response.delete_cookie(self._cookie, self._prefix or "/")
        return response

    def _remember(self, key: str, link: str) -> None:
        """Keep a link while its visitor is with the provider. It may be too long for a cookie."""
        self._links[key] = link
        if len(self._links) > _MOST_LINKS:
            del self._links[next(iter(self._links))]

    def _recall(self, key: str) -> str:
        return self._links.pop(key, self._home)

    def _failure(self, link: str, problem: str) -> Response:
        _LOG.warning("A login failed: %r", problem)
        return self._page(link, 400, problem)

    def _page(
        self,
        link: str,
        status: int,
        problem: str | None = None,
        *,
        has_ended: bool = False,
        can_log_out: bool = False,
    ) -> Response:
        logout = self._prefix + _LOGOUT if can_log_out else None
        page = self._template.render(link=link, problem=problem, has_ended=has_ended, logout=logout)
        return HTMLResponse(page, status)

    def _is_admitted(self, request: Request) -> bool:
        login = self._logins.get(self._key(request.scope))
        return login is not None and not login.refusal

    def _key(self, scope: Scope) -> str:
        return HTTPConnection(scope).cookies.get(self._cookie, "")

    def _route(self, scope: Scope) -> str:
        """Return a request's path within the dashboard, or "" if it lies outside."""
        path: str = scope["path"].removesuffix("/")
        is_inside = f"{path}/".startswith(self._home)
        return (path.removeprefix(self._prefix) or "/") if is_inside else ""


def _is_login_form(scope: Scope, route: str) -> bool:
    """Whether Log in was pressed. Its form is posted to the link that the visitor opened."""
    return scope["method"] == "POST" and route in _PAGES


def _uncached(send: Send) -> Send:
    """Keep a response out of browsers' and proxies' caches, which would serve it with no login."""

    async def marked(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message)["cache-control"] = "no-store"
        await send(message)

    return marked
