"""Finds the proxy for a server given by `api_base`, and checks that the server can be reached."""

from ipaddress import ip_address
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from benchledger.domain.errors import InputError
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


async def check_reachable(url: str) -> None:
    """Raise `InputError` unless a server accepts a connection at the URL.

    Any reply will do, and so will a slow one. The request has no key and asks for no answer.
    """
    proxy = proxy_for(url)
    try:
        async with (
            aiohttp.ClientSession(timeout=_PROBE_TIMEOUT, proxy=proxy) as session,
            session.get(url, allow_redirects=False) as reply,
        ):
            if not (proxy and reply.status in _PROXY_FAILURES):
                return
            cause = f"HTTP {reply.status}"
    except aiohttp.ConnectionTimeoutError:
        cause = f"no connection within {_PROBE_TIMEOUT.connect} s"
    except aiohttp.ClientConnectorError as error:
        refused = isinstance(error.os_error, ConnectionRefusedError)
        cause = "connection refused" if refused else str(error.os_error)
    except (aiohttp.SocketTimeoutError, aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
        return
    except aiohttp.ClientError as error:
        cause = str(error)
    route = f" through the proxy {sanitize_message(proxy)}" if proxy else ""
    raise InputError(
        f"Cannot reach {url}{route} ({sanitize_message(cause)}). "
        "Start the server, or correct api_base."
    )


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
