"""Decides who may enter the dashboard and whether they may write.

This is read once, when the server starts, so a change to the login needs a restart.
"""

import tomllib
from collections.abc import Mapping, Sequence
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from benchledger.config.project import Project
from benchledger.domain.errors import InputError, format_list

_AUTH_KEYS = ("redirect_uri", "cookie_secret", "client_id", "client_secret", "server_metadata_url")


class Access(NamedTuple):
    """The server's access rules. `allow` lists email addresses and domains; empty admits all."""

    login: bool = False
    allow: Sequence[str] = ()
    writes: bool = False
    exposed: bool = False
    """Other machines can reach it, directly or through a proxy."""

    def admits(self, claims: Mapping[str, Any]) -> bool:
        """Return whether a logged-in visitor with these OpenID Connect claims may enter.

        A missing `email_verified` counts as verified, because some providers omit it.
        """
        if not self.allow:
            return True
        email = str(claims.get("email") or "").lower()
        if "@" not in email or claims.get("email_verified") in (False, "false"):
            return False
        allowed = {entry.lower().removeprefix("@") for entry in self.allow}
        return email in allowed or email.rpartition("@")[2] in allowed


def read_access(project: Project, host: str, *, writes: bool) -> Access:
    """Return the access rules for a server that visitors reach at `host`."""
    settings, login = project.settings.dashboard, _has_login(project)
    if settings.allow and not login:
        raise InputError(
            "dashboard.allow needs a login. Add an [auth] section to "
            f"{project.folder / '.streamlit' / 'secrets.toml'}."
        )
    local = is_loopback(host) and is_loopback(urlsplit(settings.url).hostname or "")
    return Access(login, settings.allow, writes, exposed=not local)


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


def _has_login(project: Project) -> bool:
    """Return whether a secrets file has an [auth] section, and raise if it is incomplete.

    The files are parsed here because Streamlit treats one that it cannot parse as having no login.
    """
    for path in filter(Path.exists, reversed(secrets_files(project))):
        try:
            auth = tomllib.loads(path.read_text(encoding="utf-8")).get("auth")
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {path} as TOML in UTF-8: {error}") from None
        if auth is not None:
            given = auth if isinstance(auth, dict) else {}
            if missing := [key for key in _AUTH_KEYS if not given.get(key)]:
                raise InputError(f"{path}: add {format_list(missing)} directly under [auth].")
            return True
    return False
