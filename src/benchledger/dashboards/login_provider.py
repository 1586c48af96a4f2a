"""Talks to the OpenID Connect provider, and says why a login failed.

[auth] is read as Streamlit documents it. Streamlit's own routes are not used, because they turn
every failure into a redirect to the home page.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from authlib.integrations.base_client import MismatchingIssuerError, OAuthError
from authlib.integrations.base_client.errors import InvalidIDTokenError
from authlib.integrations.starlette_client import OAuth
from starlette.requests import Request

from benchledger.domain.errors import BenchledgerError

_CHECK_CLIENT = "Check client_id and client_secret in secrets.toml."
_CHECK_REDIRECT = "Check that redirect_uri in secrets.toml is the one registered with the provider."
_REMEDIES = {
    "access_denied": "The login was cancelled, or this account may not use the application.",
    "invalid_client": _CHECK_CLIENT,
    "unauthorized_client": _CHECK_CLIENT,
    "invalid_grant": f"Try again. If it fails again: {_CHECK_REDIRECT}",
    "invalid_redirect_uri": _CHECK_REDIRECT,
    "redirect_uri_mismatch": _CHECK_REDIRECT,
    "server_error": "It is in trouble, so try again later.",
    "temporarily_unavailable": "It is down, so try again later.",
}


class LoginError(BenchledgerError):
    """A login failed. The message holds no secret, so anyone may be shown it."""


class Account(NamedTuple):
    claims: Mapping[str, Any]
    id_token: str

    @property
    def name(self) -> str:
        return str(self.claims.get("email") or self.claims.get("name") or self.claims["sub"])


class IdentityProvider:
    def __init__(self, auth: Mapping[str, Any], port: int) -> None:
        self._auth = auth
        self.cookie_secret = str(auth["cookie_secret"])
        self.redirect_uri: str = auth["redirect_uri"].replace("{port}", str(port))

    async def begin(self, request: Request) -> tuple[str, str]:
        """Return the URL at which the visitor logs in, and the state that comes back from it."""
        client = self._client()
        with self._explained():
            metadata = await client.load_server_metadata()
            if "S256" in (metadata.get("code_challenge_methods_supported") or ()):
                client.client_kwargs["code_challenge_method"] = "S256"
            asked = await client.create_authorization_url(self.redirect_uri)
        await client.save_authorize_data(request, redirect_uri=self.redirect_uri, **asked)
        return asked["url"], asked["state"]

    async def finish(self, request: Request) -> Account:
        """Return the account that the provider vouches for in its callback."""
        client, given = self._client(), request.query_params
        if not await client.framework.get_state_data(request.session, given.get("state")):
            raise LoginError(
                "This login took too long, was used already, or began in another browser. Try "
                "again, with cookies allowed."
            )
        if "error" in given:
            raise LoginError(self._refusal(given["error"], given.get("error_description")))
        with self._explained():
            token = await client.authorize_access_token(request)
        if not token.get("userinfo"):
            raise LoginError("The provider sent no ID token. The scope must include openid.")
        return Account(token["userinfo"], token["id_token"])

    async def logout_url(self, account: Account) -> str | None:
        """Return the URL that ends the account's session with the provider, if it has one."""
        with self._explained():
            endpoint = (await self._client().load_server_metadata()).get("end_session_endpoint")
        if not endpoint:
            return None
        usual = {
            "client_id": self._auth["client_id"],
            "post_logout_redirect_uri": self.redirect_uri,
            "id_token_hint": account.id_token,
        }
        url, fields = urlsplit(endpoint), {**account.claims, **usual}
        query = dict(parse_qsl(url.query)) | usual
        for name, value in self._auth.get("logout_params", {}).items():
            template = str(value).lower() if isinstance(value, bool) else str(value)
            with suppress(KeyError):  # This account lacks a claim that the template names.
                query[name] = re.sub(r"\{([\w:.-]+)\}", lambda key: str(fields[key[1]]), template)
        given = {name: value for name, value in query.items() if value}
        return str(url._replace(query=urlencode(given)).geturl())

    def _client(self) -> Any:
        """Make a new client. One that kept the provider's metadata would not see it go down."""
        usual = {"scope": "openid email profile", "prompt": "select_account"}
        return OAuth().register(
            "default",
            client_kwargs=usual | self._auth.get("client_kwargs", {}),
            **{
                key: self._auth[key]
                for key in ("client_id", "client_secret", "server_metadata_url")
            },
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn a failed exchange into a `LoginError`.

        The provider's own words are left out, since they may quote the secret that it was sent.
        """
        try:
            yield
        except InvalidIDTokenError as error:
            raise LoginError(
                f"The provider's ID token is not valid ({error.description or error.error}). Check "
                "client_id and server_metadata_url in secrets.toml, and the server's clock."
            ) from None
        except MismatchingIssuerError:
            raise LoginError(
                "server_metadata_url in secrets.toml must start with the issuer that it publishes. "
                "Open it to see that issuer. With Microsoft, use your tenant's id, not common."
            ) from None
        except OAuthError as error:
            raise LoginError(self._refusal(str(error.error))) from None
        except Exception as error:  # Authlib passes on whatever its HTTP and JSON libraries raise.
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status == 401:
                raise LoginError(self._refusal("invalid_client")) from None
            cause = f"HTTP {status}" if status else type(error).__name__
            raise LoginError(
                f"The provider cannot be reached, or gave no valid reply ({cause}). It may be "
                "down. If it is not, check server_metadata_url in secrets.toml."
            ) from None

    def _refusal(self, code: str, description: str | None = None) -> str:
        is_plain = re.fullmatch(r"[a-z_]{1,40}", code)
        said = ": ".join(filter(None, [code if is_plain else "no reason given", description]))
        said = " ".join(said.replace(str(self._auth["client_secret"]), "…").split())[:300]
        remedy = _REMEDIES.get(code, f"{_CHECK_CLIENT} {_CHECK_REDIRECT}")
        return f"The provider refused the login ({said}). {remedy}"
