"""Who can reach the server, and what they may do. It is settled once, when the server starts."""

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
    login: bool = False
    allow: Sequence[str] = ()
    writes: bool = False
    exposed: bool = False
    """Other machines can reach it, directly or through a proxy."""

    def admits(self, claims: Mapping[str, Any]) -> bool:
        """Whether someone who has logged in may enter. Some providers omit `email_verified`."""
        if not self.allow:
            return True
        email = str(claims.get("email") or "").lower()
        if "@" not in email or claims.get("email_verified") in (False, "false"):
            return False
        allowed = {entry.lower().removeprefix("@") for entry in self.allow}
        return email in allowed or email.rpartition("@")[2] in allowed


def read_access(project: Project, host: str, *, writes: bool) -> Access:
    settings, login = project.settings.dashboard, _has_login(project)
    if settings.allow and not login:
        raise InputError(
            "dashboard.allow needs a login. Add an [auth] section to "
            f"{project.folder / '.streamlit' / 'secrets.toml'}."
        )
    local = is_loopback(host) and is_loopback(urlsplit(settings.url).hostname or "")
    return Access(login, settings.allow, writes, exposed=not local)


def secrets_files(project: Project) -> list[Path]:
    """Streamlit's places, and the project's: starting in a subfolder must not drop the login."""
    folders = dict.fromkeys((Path.home(), project.folder, Path.cwd()))
    return [folder / ".streamlit" / "secrets.toml" for folder in folders]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _has_login(project: Project) -> bool:
    """Read here, because Streamlit takes a file that it cannot parse for one without a login."""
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
