"""The agents, services, browsers and identity provider that make.py plays."""

import base64
import hashlib
import json
import secrets
import threading
import time
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

import requests
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

ISSUER = "http://localhost:18471"
ADMIN = "http://127.0.0.1:18472"
PROVIDER = "http://127.0.0.1:18473"
SECRET = "0123456789abcdef0123456789abcdef"
PASSWORD = "correct horse battery"
EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
HANDOFF = "urn:mandated:token-type:handoff"
# RFC 7636, appendix B.
VERIFIER = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
CODE_FLOW = {
    "response_type": "code",
    "redirect_uri": "http://127.0.0.1:9/callback",
    "code_challenge": "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM",
    "code_challenge_method": "S256",
}


def b64(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def sha256(data):
    return hashlib.sha256(data).digest()


def query(url):
    return dict(parse_qsl(urlsplit(url).query))


def call(method, url, status=200, **options):
    with requests.Session() as session:
        session.trust_env = False
        answer = session.request(method, url, **options)
    assert answer.status_code == status, (url, answer.status_code, answer.text)
    return (
        answer.json() if answer.headers.get("content-type") == "application/json" else answer.text
    )


def admin(method, route, body=None, status=200):
    headers = {"authorization": "Bearer an-admin-token-of-32-characters-or-more"}
    return call(method, ADMIN + route, status, json=body, headers=headers)


class Key:
    def __init__(self):
        self.private = ec.generate_private_key(ec.SECP256R1())
        point = self.private.public_key().public_numbers()
        self.x, self.y = point.x.to_bytes(32), point.y.to_bytes(32)
        self.jwk = {"crv": "P-256", "kty": "EC", "x": b64(self.x), "y": b64(self.y)}
        self.thumbprint = b64(sha256(json.dumps(self.jwk, separators=(",", ":")).encode()))
        form = serialization.Encoding.DER, serialization.PrivateFormat.PKCS8
        self.pkcs8 = b64(self.private.private_bytes(*form, serialization.NoEncryption()))

    def sign(self, header, claims):
        parts = {"alg": "ES256", **header}, claims
        signed = ".".join(b64(json.dumps(part).encode()) for part in parts)
        der = self.private.sign(signed.encode(), ec.ECDSA(hashes.SHA256()))
        return signed + "." + b64(b"".join(n.to_bytes(32) for n in utils.decode_dss_signature(der)))

    def proof(self, method, url, token=None, ahead=0):
        claims = {"jti": secrets.token_hex(8), "htm": method, "htu": url}
        claims["iat"] = int(time.time()) + ahead
        if token:
            claims["ath"] = b64(sha256(token.encode()))
        return self.sign({"typ": "dpop+jwt", "jwk": self.jwk}, claims)


class Agent:
    def __init__(self, id, public=False):
        self.id, self.public, self.key = id, public, Key()

    def call(self, method, route, form=None, status=200, proved=True, **headers):
        if proved and (form or self.public):
            headers.setdefault("dpop", self.key.proof(method, ISSUER + route))
        auth = None if self.public else (self.id, SECRET)
        form = form and {"client_id": self.id, **form}
        return call(method, ISSUER + route, status, data=form, auth=auth, headers=headers)

    def token(self, proved=True, **form):
        return self.call("POST", "/token", form, proved=proved)

    def ask(self, route, entries, **form):
        status = 201 if route == "/par" else 200
        form["authorization_details"] = json.dumps(entries)
        return self.call("POST", route, form, status)

    def link(self, entries, **form):
        uri = self.ask("/par", entries, **CODE_FLOW, **form)["request_uri"]
        return "/authorize?" + urlencode({"client_id": self.id, "request_uri": uri})

    def redeem(self, code, **form):
        return self.token(
            grant_type="authorization_code", code=code, code_verifier=VERIFIER, **form
        )

    def exchange(self, tokens, entries, **form):
        return self.token(
            grant_type=EXCHANGE,
            subject_token=tokens["access_token"],
            subject_token_type="urn:ietf:params:oauth:token-type:access_token",
            authorization_details=json.dumps(entries),
            **form,
        )


class Page(HTMLParser):
    """A page's forms, with their controls as a browser would send them."""

    def __init__(self, answer):
        super().__init__()
        self.answer, self.forms, self.open = answer, [], None
        self.feed(answer.text)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        name, kind = attributes.get("name"), attributes.get("type")
        if tag == "form":
            action = urljoin(self.answer.url, attributes.get("action", ""))
            self.forms.append({"action": action, "fields": [], "names": set()})
        elif tag == "option" and self.open:
            fields = self.forms[-1]["fields"]
            if "selected" in attributes or fields[-1][1] is None:
                fields[-1] = (self.open, attributes.get("value", ""))
        elif name and self.forms and "disabled" not in attributes:
            form = self.forms[-1]
            form["names"].add(name)
            if tag in ("select", "textarea"):
                self.open = name
                form["fields"].append((name, None if tag == "select" else ""))
            elif tag == "input" and (kind not in ("checkbox", "radio") or "checked" in attributes):
                form["fields"].append((name, attributes.get("value", "")))

    def handle_data(self, data):
        if self.open and self.lasttag == "textarea":
            self.forms[-1]["fields"][-1] = (self.open, data)

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self.open = None

    def form(self, mark):
        """The form that has a control called `mark`, or whose address ends in it."""
        found = [f for f in self.forms if mark in f["names"] or f["action"].endswith(mark)]
        assert found, (mark, self.answer.url, self.answer.text)
        return found[0]


class Browser:
    def __init__(self, name=None):
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.headers["origin"] = ISSUER
        if name:
            self.submit(self.open("/account").form("password"), username=name, password=PASSWORD)

    def open(self, url, data=None):
        url = urljoin(ISSUER, url)
        answer = self.session.request(
            "POST" if data else "GET", url, data=data, allow_redirects=False
        )
        assert answer.status_code < 400, (url, answer.text)
        onward = urljoin(url, answer.headers.get("location", ""))
        if answer.is_redirect and onward.startswith((ISSUER, PROVIDER)):
            return self.open(onward)
        return Page(answer)

    def submit(self, form, action=None, **values):
        kept = [field for field in form["fields"] if field[0] not in values]
        return self.open(action or form["action"], kept + list(values.items()))

    def decide(self, url, decision="approve"):
        page = self.submit(self.open(url).form("decision"), decision=decision)
        return query(page.answer.headers.get("location", ""))


class Provider(BaseHTTPRequestHandler):
    """Signs frank in at once, and refuses every webhook so that messages stay in the outbox."""

    key = Key()

    def do_GET(self):
        asked = query(self.path)
        if self.path.startswith("/authorize"):
            back = urlencode({"code": asked["nonce"], "state": asked["state"], "iss": PROVIDER})
            self.answer(303, {}, location=f"{asked['redirect_uri']}?{back}")
        elif self.path == "/jwks":
            self.answer(200, {"keys": [self.key.jwk]})
        else:
            metadata = {
                "issuer": PROVIDER,
                "authorization_endpoint": PROVIDER + "/authorize",
                "token_endpoint": PROVIDER + "/token",
                "jwks_uri": PROVIDER + "/jwks",
                "response_types_supported": ["code"],
                "subject_types_supported": ["public"],
                "id_token_signing_alg_values_supported": ["ES256"],
            }
            self.answer(200, metadata)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        if self.path != "/token":
            return self.answer(500, {})
        now = int(time.time())
        claims = {"iss": PROVIDER, "aud": "mandated", "sub": "f-1", "iat": now, "exp": now + 60}
        claims |= {"preferred_username": "frank", "groups": ["staff"]}
        id_token = self.key.sign({}, claims | {"nonce": dict(parse_qsl(body))["code"]})
        self.answer(200, {"access_token": "unused", "token_type": "Bearer", "id_token": id_token})

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass

    @classmethod
    def start(cls):
        server = HTTPServer(("127.0.0.1", 18473), cls)
        threading.Thread(target=server.serve_forever, daemon=True).start()
