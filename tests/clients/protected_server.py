"""A server of the official Python SDK that is its own authorization server, and lets in whoever asks.

Usage: protected_server.py PORT. It takes the token `for-listing` too. Its other tokens last two seconds, and name the
number of their grant.
"""

import itertools
import secrets
import sys
import time

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

origin, scopes, lifetime = f"http://127.0.0.1:{sys.argv[1]}", ["notes"], 2
resource = f"{origin}/mcp"


class Provider:
    def __init__(self):
        self.clients, self.codes, self.refresh, self.grants = {}, {}, {}, itertools.count(1)
        self.access = {"for-listing": AccessToken(token="", client_id="", scopes=scopes, resource=resource)}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code, terms = secrets.token_urlsafe(), params.model_dump(exclude={"state"})
        subject, expires_at = f"person-{next(self.grants)}", time.time() + 300
        terms |= {"client_id": client.client_id, "subject": subject, "expires_at": expires_at}
        self.codes[code] = AuthorizationCode(code=code, **terms)
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    def issue(self, grant):
        terms = grant.model_dump(include={"client_id", "scopes", "resource", "subject"})
        access, refresh = secrets.token_urlsafe(), secrets.token_urlsafe()
        self.access[access] = AccessToken(token=access, expires_at=int(time.time()) + lifetime + 1, **terms)
        self.refresh[refresh] = RefreshToken(token=refresh, **terms)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=lifetime)

    async def load_authorization_code(self, _, code):
        return self.codes.get(code)

    async def exchange_authorization_code(self, _, code):
        return self.issue(self.codes.pop(code.code))

    async def load_refresh_token(self, _, token):
        return self.refresh.get(token)

    async def exchange_refresh_token(self, _, token, __):
        print("refreshed", flush=True)
        return self.issue(self.refresh.pop(token.token))

    async def load_access_token(self, token):
        return self.access.get(token)


registration = ClientRegistrationOptions(enabled=True, default_scopes=scopes)
settings = AuthSettings(
    issuer_url=origin,
    resource_server_url=resource,
    validate_token_resource=True,
    required_scopes=scopes,
    client_registration_options=registration,
)
server = MCPServer("protected", auth=settings, auth_server_provider=Provider())


@server.tool()
def whoami() -> str:
    """Names the caller."""
    return get_access_token().subject


server.run("streamable-http", port=int(sys.argv[1]))
