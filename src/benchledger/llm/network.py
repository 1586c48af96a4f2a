"""Finds the proxy and TLS settings for a server at `api_base`, and checks that it is reachable."""

import os
import ssl
from ipaddress import ip_address
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from benchledger.domain.errors import InputError
from benchledger.domain.models import ModelAccess
from benchledger.llm.keys import sanitize_message

_PROBE_TIMEOUT = aiohttp.ClientTimeout(connect=5, sock_read=2)
_PROXY_FAILURES = (502, 503, 504)


def proxy_for(url: str) -> str | None:
    """Return the proxy that the environment names for a URL. Loopback addresses use none.

    This stands in for aiohttp's `trust_env`, which looks on every call and also reads ~/.netrc.
    """
    parts = urlsplit(url)
    if _is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc):
        return None
    proxy = getproxies().get(parts.scheme)
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"


def tls_for(url: str) -> ssl.SSLContext | bool:
    """Return how a server's certificate is checked, as aiohttp's `ssl` argument.

    As for LiteLLM, SSL_VERIFY is true, false or the path of a CA bundle, and goes before
    SSL_CERT_FILE.
    """
    if urlsplit(url).scheme != "https":
        return True
    setting = os.getenv("SSL_VERIFY", "")
    if setting.strip().lower() == "false":
        return False
    if setting.strip().lower() in ("", "true"):
        # OpenSSL reads SSL_CERT_FILE itself, but aiohttp made its own context when it was imported.
        return ssl.create_default_context() if os.getenv("SSL_CERT_FILE") else True
    try:
        return ssl.create_default_context(cafile=setting)
    except OSError as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(
            f"SSL_VERIFY names {sanitize_message(setting)}, which cannot be used ({cause}). "
            "Set it to true, false or the path of a CA bundle in PEM format."
        ) from None


async def open_session(url: str, access: ModelAccess) -> aiohttp.ClientSession:
    """Check that a server is reachable, and open a session that keeps no cookies and no time."""
    await check_reachable(url, access)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=tls_for(url)),
        cookie_jar=aiohttp.DummyCookieJar(),
        proxy=proxy_for(url),
        timeout=aiohttp.ClientTimeout(),
    )


async def check_reachable(url: str, access: ModelAccess | None = None) -> None:
    """Raise `InputError` unless a server accepts a connection at the URL.

    Any reply will do, and so will a slow one. The request has no key and asks for no answer.
    An error shows an `http` model's address as `access` has it, without its variables' values.
    """
    proxy, tls = proxy_for(url), tls_for(url)
    shown, setting = (access.address, "url") if access and access.url else (url, "api_base")
    advice = f"Start the server, or correct {setting}."
    try:
        async with (
            aiohttp.ClientSession(timeout=_PROBE_TIMEOUT, proxy=proxy) as session,
            session.get(url, allow_redirects=False, ssl=tls) as reply,
        ):
            if not (proxy and reply.status in _PROXY_FAILURES):
                return
            cause = f"HTTP {reply.status}"
    except aiohttp.ConnectionTimeoutError:
        cause = f"no connection within {_PROBE_TIMEOUT.connect} s"
    except aiohttp.ClientConnectorCertificateError as error:
        cause = str(error.certificate_error)
        advice = "If a private authority signed its certificate, set SSL_VERIFY to that CA bundle."
    except aiohttp.ClientConnectorError as error:
        refused = isinstance(error.os_error, ConnectionRefusedError)
        cause = "connection refused" if refused else str(error.os_error)
    except (aiohttp.SocketTimeoutError, aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
        return
    except aiohttp.ClientError as error:
        cause = str(error)
    route = f" through the proxy {sanitize_message(proxy)}" if proxy else ""
    raise InputError(f"Cannot reach {shown}{route} ({sanitize_message(cause)}). {advice}")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
