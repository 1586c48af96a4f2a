"""Decides who may enter the dashboard and whether they may write.

This is read once, when the server starts, so a change to the login needs a restart.
"""

import re
import tomllib
from collections.abc import Mapping, Sequence
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from benchledger.config.project import Project
from benchledger.config.settings import DashboardSettings
from benchledger.domain.errors import InputError, format_list

CALLBACK = "/oauth2callback"
VISITOR = "benchledger-visitor"
"""The header that gives Streamlit the visitor's name, percent-encoded, and its key in `st.user`."""

_AUTH_KEYS = ("redirect_uri", "cookie_secret", "client_id", "client_secret", "server_metadata_url")
_DOMAIN = r"[\w-]+(?:\.[\w-]+)*"
# One word without an at sign is a user's name, more likely than a domain.
_ADDRESS_OR_DOMAIN = re.compile(rf"(?:[\w.!#$%&'+/=^~-]*@|(?=.*\.)){_DOMAIN}")


class Access(NamedTuple):
    """The server's access rules. `allow` lists email addresses and domains; empty admits all."""

    login: bool = False
    allow: Sequence[str] = ()
    writes: bool = False
    exposed: bool = False
    """Other machines can reach it, directly or through a proxy."""

    def refusal(self, claims: Mapping[str, Any]) -> str | None:
        """Say why an account with these OpenID Connect claims may not enter, or return None.

        A missing `email_verified` counts as verified, because some providers omit it.
        """
        if not self.allow:
            return None
        email = str(claims.get("email") or "").lower()
        allowed = {entry.lower().removeprefix("@") for entry in self.allow}
        if "@" not in email:
            return "The provider gave no email address for this account. It must share one."
        if str(claims.get("email_verified")).lower() in ("false", "0"):
            return f"The provider has not verified {email}. Verify it there, and log in again."
        if not allowed & {email, email.rpartition("@")[2]}:
            return (
                f"{email} is not allowed here. Use another account, or ask whoever runs this "
                "dashboard to list it in dashboard.allow."
            )
        return None


def read_access(project: Project, host: str, *, writes: bool) -> Access:
    """Return the access rules for a server that visitors reach at `host`."""
    settings, login = project.settings.dashboard, read_auth(project) is not None
    _check_allow(settings)
    if settings.allow and not login:
        raise InputError(
            "dashboard.allow needs a login. Add an [auth] section to "
            f"{project.folder / '.streamlit' / 'secrets.toml'}."
        )
    local = is_loopback(host) and is_loopback(urlsplit(settings.url).hostname or "")
    return Access(login, settings.allow, writes, exposed=not local)


def _check_allow(settings: DashboardSettings) -> None:
    """Refuse a list that would not admit whom it seems to.

    The project file's own validation leaves this out, since it would stop every other command too.
    """
    if "allow" in settings.model_fields_set and not settings.allow:
        raise InputError(
            "dashboard.allow is empty. List the email addresses and domains that may log in, or "
            "remove it to admit everyone whom the provider signs in."
        )
    for entry in settings.allow:
        if _ADDRESS_OR_DOMAIN.fullmatch(entry):
            continue
        if domain := re.fullmatch(rf"\*@({_DOMAIN})", entry):
            remedy = f"To admit the whole domain, write {domain[1]}."
        else:
            remedy = (
                "Give each address or domain as an entry of its own, without patterns, as in "
                "[team.example, guest@other.example]. A domain does not include its subdomains."
            )
        raise InputError(f"dashboard.allow has {entry!r}, which matches no address. {remedy}")


def secrets_files(project: Project) -> list[Path]:
    """Return the paths where secrets.toml may be, from the lowest precedence to the highest.

    The project's folder is added to Streamlit's usual places, so that starting the dashboard in a
    subfolder does not drop the login.
    """
    folders = dict.fromkeys((Path.home(), project.folder, Path.cwd()))
    return [folder / ".streamlit" / "secrets.toml" for folder in folders]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def origin_of(url: str) -> str:
    """Return a URL's origin as browsers write it."""
    scheme, host, *_ = urlsplit(url.lower())
    return f"{scheme}://{host.removesuffix(':443' if scheme == 'https' else ':80')}"


def read_auth(project: Project) -> dict[str, Any] | None:
    """Return the [auth] section of a secrets file, if one has it, and raise if it cannot work.

    The files are parsed here because Streamlit treats one that it cannot parse as having no login.
    """
    for path in filter(Path.exists, reversed(secrets_files(project))):
        try:
            auth = tomllib.loads(path.read_text(encoding="utf-8")).get("auth")
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {path} as TOML in UTF-8: {error}") from None
        if auth is None:
            continue
        given = auth if isinstance(auth, dict) else {}
        if missing := [key for key in _AUTH_KEYS if not given.get(key)]:
            raise InputError(f"{path}: add {format_list(missing)} directly under [auth].")
        for table in ("client_kwargs", "logout_params"):
            if not isinstance(given.get(table, {}), dict):
                raise InputError(f'{path}: {table} must be a table, as in {{name = "value"}}.')
        callback = urlsplit(project.settings.dashboard.url).path + CALLBACK
        if not re.fullmatch(
            rf"https?://[\w.:{{}}\[\]-]+{re.escape(callback)}", str(given["redirect_uri"])
        ):
            raise InputError(
                f"{path}: redirect_uri must be the dashboard's address, as in dashboard.url, "
                f"followed by {CALLBACK}: {project.settings.dashboard.url}{CALLBACK}"
            )
        return given
    return None
