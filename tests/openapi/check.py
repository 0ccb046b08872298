"""Starts the server on loopback, has a person approve a grant, and runs schemathesis against it."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser
from pathlib import Path
from string import Template
from urllib.parse import urljoin

import requests

HERE = Path(__file__).resolve().parent
BINARY = Path(os.environ.get("MANDATED_BIN", HERE / "../../target/debug/mandated")).resolve()
SECRET = secrets.token_hex(32)
SERVICE, AGENT = ("files", SECRET), ("writer", SECRET)
# Chains of the admin API's many operations would take minutes.
STATELESS = ("--phases", "examples,coverage,fuzzing")


class Forms(HTMLParser):
    """Each form of a page: its action, the names of its controls, and what a browser would send."""

    def __init__(self, html):
        super().__init__()
        self.all = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag == "form":
            self.all.append((attrs["action"], set(), []))
        elif tag in ("input", "button") and "name" in attrs:
            _, names, fields = self.all[-1]
            names.add(attrs["name"])
            is_set = attrs.get("type") not in ("checkbox", "radio") or "checked" in attrs
            if tag == "input" and is_set:
                fields.append((attrs["name"], attrs.get("value", "")))


def submit(browser, page, **values):
    action, _, fields = next(form for form in Forms(page.text).all if form[1] >= set(values))
    fields = [field for field in fields if field[0] not in values] + list(values.items())
    page = browser.post(urljoin(page.url, action), data=fields)
    page.raise_for_status()
    return page


def post(url, **options):
    response = requests.post(url, **options)
    assert response.ok, response.text
    return response.json()


def make_grant(issuer):
    """A Bearer grant, so that a generated request needs no proof, with one pending attempt."""
    entry = {
        "type": "file_access",
        "locations": ["https://files.example"],
        "actions": ["read", "write"],
        "task": "Keep notes",
        "expires_at": (datetime.now(UTC) + timedelta(days=1)).isoformat(timespec="seconds"),
        "paths": ["/notes"],
        "limits": {"count": {"write": 100}},
    }
    asked = {"authorization_details": json.dumps([entry])}
    device = post(f"{issuer}/device_authorization", auth=AGENT, data=asked)
    browser = requests.Session()
    browser.headers["origin"] = issuer
    page = submit(browser, browser.get(f"{issuer}/device"), username="alice", password=SECRET)
    submit(browser, submit(browser, page, user_code=device["user_code"]), decision="approve")
    poll = {"grant_type": "urn:ietf:params:oauth:grant-type:device_code", **device}
    held = post(f"{issuer}/token", auth=AGENT, data=poll)

    operation = {"type": "file_access", "action": "write", "facts": {"path": "/notes/today"}}
    operation["data"] = {"disclose": []}
    request = {"token": held["access_token"], "idempotency_key": "first", "operation": operation}
    attempt = post(f"{issuer}/gate/attempts", auth=SERVICE, json=request)["attempt_id"]
    ids = {
        "/gate/attempts/": attempt,
        "/delegations/": held["delegation_id"],
        "/attempts/": attempt,
        "/grants/": held["grant_id"],
        "/people/": "alice",
    }
    return {"token": held["access_token"], "ids": ids}


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


def wait_until_ready(server, issuer):
    for _ in range(600):
        assert server.poll() is None, "the server ended"
        try:
            return requests.get(f"{issuer}/readyz").raise_for_status()
        except requests.ConnectionError:
            time.sleep(0.1)
    raise TimeoutError("the server did not start")


def schemathesis(folder, real, url, *options):
    command = ["schemathesis", "--config-file", HERE / "schemathesis.toml", "run"]
    command += [f"{url}/openapi.json", "--url", url, *options]
    command += ["--seed", os.environ.get("SEED", "1")]
    command += ["--max-examples", os.environ.get("EXAMPLES", "15")]
    env = {**os.environ, "SCHEMATHESIS_HOOKS": str(HERE / "hooks.py"), "REAL": json.dumps(real)}
    return subprocess.run(command, check=False, cwd=folder, env=env).returncode == 0


def main(folder, wanted):
    port, admin_port = free_ports()
    issuer, admin = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{admin_port}"
    config = Template((HERE / "mandated.toml").read_text())
    config = config.substitute(port=port, admin_port=admin_port, secret=SECRET)
    (folder / "mandated.toml").write_text(config)
    add = [BINARY, "user", "add", "alice", "--password-stdin"]
    subprocess.run(add, cwd=folder, input=SECRET, text=True, check=True)
    # In this order, since each ends what the one before it needs.
    runs = [
        ("gate", issuer, "--include-tag", "gate", "--auth", ":".join(SERVICE)),
        ("gate", issuer, "--include-tag", "status", "--auth", ":".join(AGENT)),
        ("admin", admin, "--header", f"Authorization: Bearer {SECRET}", *STATELESS),
    ]
    with subprocess.Popen([BINARY, "serve"], cwd=folder) as server:
        try:
            wait_until_ready(server, issuer)
            real = make_grant(issuer)
            passed = [schemathesis(folder, real, *run) for name, *run in runs if name in wanted]
        finally:
            server.terminate()
    return bool(passed) and all(passed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if main(Path(folder), sys.argv[1:] or ["gate", "admin"]) else 1)
