"""What the agents and the hotel share: where the server is, and how to sign in to it."""

import os
import sys

import requests
from requests_oauth2client import ClientSecretBasic, OAuth2Client

ISSUER = os.environ.get("ISSUER", "http://127.0.0.1:8080")
HOTEL = os.environ.get("HOTEL", "http://127.0.0.1:8081")
METADATA = requests.get(f"{ISSUER}/.well-known/oauth-authorization-server", timeout=10).json()


def credentials(client_id: str) -> tuple[str, str]:
    """Return the client's id and secret. The gate and status APIs take them by HTTP Basic."""
    variable = f"{client_id.upper().replace('-', '_')}_SECRET"
    if variable not in os.environ:
        sys.exit(f'set {variable} to the secret of "{client_id}" in mandated.toml')
    return client_id, os.environ[variable]


def connect(client_id: str) -> OAuth2Client:
    return OAuth2Client.from_discovery_document(
        METADATA,
        issuer=ISSUER,
        auth=ClientSecretBasic(*credentials(client_id)),
        device_authorization_endpoint=METADATA["device_authorization_endpoint"],
        testing=ISSUER.startswith("http://127.0.0.1:"),
    )


def euros(whole: int) -> dict[str, str]:
    return {"currency": "EUR", "amount": str(whole)}
