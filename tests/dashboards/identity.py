"""An OpenID Connect provider on the loopback, which signs in whoever `claims` describes.

`refusal` is the error that it answers a login with, and `token_reply` replaces its tokens. It
asks for PKCE, and `metadata` adds to what it publishes.
"""

import json
import time
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlencode, urlsplit

from authlib.oauth2.rfc7636 import create_s256_code_challenge
from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT = "dashboard"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, address = self.server.url, urlsplit(self.path)
        if address.path == "/authorize":
            asked = dict(parse_qsl(address.query))
            granted = {"code": f"{asked['nonce']} {asked['code_challenge']}"}
            answer = urlencode((self.server.refusal or granted) | {"state": asked["state"]})
            self._send({}, 302, Location=f"{asked['redirect_uri']}?{answer}")
        elif address.path == "/logout":
            asked = dict(parse_qsl(address.query))
            self.server.logouts.append(asked)
            self._send({}, 302, Location=asked["post_logout_redirect_uri"])
        elif address.path == "/keys":
            self._send({"keys": [self.server.key.as_dict(private=False)]})
        else:
            ends = {"authorization_endpoint": f"{url}/authorize", "token_endpoint": f"{url}/token"}
            ends["end_session_endpoint"] = f"{url}/logout"
            ends["code_challenge_methods_supported"] = ["S256"]
            self._send({"issuer": url, "jwks_uri": f"{url}/keys", **ends, **self.server.metadata})

    def do_POST(self):
        asked = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        server, now = self.server, int(time.time())
        if server.token_reply:
            self._send(*server.token_reply)
            return
        nonce, challenge = asked["code"].split()
        assert create_s256_code_challenge(asked["code_verifier"]) == challenge
        claims = {"iss": server.url, "aud": CLIENT, "sub": "1", "iat": now, "exp": now + 600}
        claims |= {"nonce": nonce, **server.claims}
        token = jwt.encode({"alg": "RS256", "kid": "only"}, claims, server.key)
        self._send({"access_token": "unused", "token_type": "Bearer", "id_token": token})

    def _send(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@cache
def _key():
    return RSAKey.generate_key(2048, {"kid": "only"})


@contextmanager
def provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.key = _key()
        server.claims, server.refusal, server.token_reply, server.logouts = {}, None, None, []
        server.metadata = {}
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
