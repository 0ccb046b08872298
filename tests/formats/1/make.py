"""Fills a database through the released binary, and saves it with what the binary answered.

make.py BINARY [URL_OF_AN_EMPTY_POSTGRES_DATABASE]
"""

import base64
import hmac
import html
import json
import re
import secrets
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

import requests
from callers import (
    CODE_FLOW,
    EXCHANGE,
    HANDOFF,
    ISSUER,
    PASSWORD,
    SECRET,
    Agent,
    Browser,
    Key,
    Provider,
    admin,
    b64,
    call,
    query,
    sha256,
)

HERE = Path(__file__).parent
CASES = json.loads((HERE / "../../cases/hotel.json").read_text())
RESOURCES = {"tools": "https://tools.example/mcp"}
saved = {"held": {}, "attempts": {}}
holders = {}


def eur(amount):
    return {"currency": "EUR", "amount": amount}


def later(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))


def resource(service):
    return RESOURCES.get(service, f"https://{service}.example")


def entry(kind, service, actions, **members):
    common = {"task": "Help with the trip to Köln", "expires_at": later(7 * 86400)}
    return {"type": kind, "locations": [resource(service)], "actions": actions} | common | members


def hotel(**members):
    limits = {"count": {"hold": 2, "book": 3}, "total": eur("3000.00"), "calls": 50}
    return CASES["entry"] | {"expires_at": later(7 * 86400), "limits": limits} | members


def keep(name, agent, tokens, service="hotels"):
    holders[name] = agent
    who = {"agent": agent.id, "public": agent.public, "key": agent.key.pkcs8, "service": service}
    saved["held"][name] = who | {"tokens": tokens}
    return tokens


def grant(name, person, entries, agent=None, service="hotels", **form):
    agent = agent or Agent("trip-agent")
    code = person.decide(agent.link(entries, **form))["code"]
    return keep(name, agent, agent.redeem(code, resource=resource(service)), service)


def offer(parent, child, **members):
    helper = {"type": "hotel_booking", "task": "Help with the room", "deliverable": "A result"}
    helper |= {"actions": ["search", "hold", "book"], "data": {"disclose": ["person.name"]}}
    to = {"delegate_to": child.id, "delegate_jkt": child.key.thumbprint}
    tokens = saved["held"][parent]["tokens"]
    offered = holders[parent].exchange(
        tokens, [helper | members], requested_token_type=HANDOFF, **to
    )
    return offered["access_token"]


def hand_off(name, parent, child, **members):
    subject = {"subject_token": offer(parent, child, **members), "subject_token_type": HANDOFF}
    return keep(name, child, child.token(grant_type=EXCHANGE, **subject))


def attempt(name, held, operation=CASES["operation"], outcome=None, status=201, ahead=0):
    service, tokens = saved["held"][held]["service"], saved["held"][held]["tokens"]
    token, url = tokens["access_token"], resource(service) + "/bookings"
    body = {"token": token, "idempotency_key": name, "operation": operation}
    if tokens["token_type"] == "DPoP":
        proof = holders[held].key.proof("POST", url, token, ahead)
        body["dpop"] = {"proof": proof, "method": "POST", "url": url}
    answer = call("POST", ISSUER + "/gate/attempts", status, json=body, auth=(service, SECRET))
    if outcome:
        route = f"/gate/attempts/{answer['attempt_id']}/outcome"
        call("POST", ISSUER + route, json=outcome, auth=(service, SECRET))
    saved["attempts"][name] = {"held": held, "request": body, "answer": answer}
    return answer


def add_passkey(browser):
    page = browser.open("/account/security")
    form, key, id = page.form("answer"), Key(), secrets.token_bytes(16)
    challenge = browser.submit(form, "/account/security/passkey/challenge", name="Phone")
    options = challenge.answer.json()["publicKey"]
    # CBOR: a COSE key on P-256, inside an attestation of the format "none".
    cose = b"\xa5\x01\x02\x03\x26\x20\x01\x21\x58\x20" + key.x + b"\x22\x58\x20" + key.y
    data = sha256(b"localhost") + b"\x45" + bytes(4 + 16) + b"\x00\x10" + id + cose
    attestation = b"\xa3\x63fmt\x64none\x67attStmt\xa0\x68authData\x58" + bytes([len(data)]) + data
    client = {"type": "webauthn.create", "challenge": options["challenge"], "origin": ISSUER}
    response = {"clientDataJSON": b64(json.dumps(client).encode())}
    response["attestationObject"] = b64(attestation)
    answer = {"id": b64(id), "rawId": b64(id), "type": "public-key", "response": response}
    browser.submit(form, name="Phone", answer=json.dumps(answer))
    saved["passkey"] = {"key": key.pkcs8, "id": b64(id), "user": options["user"]["id"]}


def add_app(browser):
    page = browser.submit(browser.open("/account/security").form("/totp/new"))
    url = html.unescape(re.search(r'href="(otpauth[^"]*)"', page.answer.text)[1])
    secret = query(url)["secret"]
    secret = base64.b32decode(secret + "=" * (-len(secret) % 8))
    mac = hmac.digest(secret, (int(time.time()) // 30).to_bytes(8), "sha1")
    code = (int.from_bytes(mac[mac[-1] & 15 :][:4]) & 0x7FFFFFFF) % 10**6
    shown = browser.submit(page.form("code"), code=f"{code:06}").answer.text
    listed = re.search(r'class="[^"]*secrets.*?</[ou]l>', shown, re.DOTALL)[0]
    codes = [re.sub("<.*?>", "", item) for item in re.findall("<li>(.*?)</li>", listed)]
    saved["app"] = {"url": url, "recovery_codes": codes}


def people(run):
    for name in "alice", "bob", "carol", "dave", "erin":
        run("user", "add", name, "--password-stdin", input=PASSWORD)
    add_passkey(Browser("bob"))
    add_app(Browser("carol"))
    grant("disabled person", Browser("dave"), [hotel()])
    admin("POST", "/people/dave/disable")
    grant("offboarded person", Browser("erin"), [hotel()])
    admin("POST", "/people/erin/offboard")
    frank = Browser()
    frank.open("/signin/upstream")
    grant("upstream person", frank, [hotel()])


def trees(alice):
    confirmed = {"state": "confirmed", "reference": "R-1"}
    delegation = {"agents": ["searcher", "booker", "worker"], "max_depth": 2}
    root = grant("active", alice, [hotel(delegation=delegation)])
    onward = {"agents": ["searcher"], "max_depth": 1}
    hand_off("child", "active", Agent("booker"), delegation=onward)
    hand_off("grandchild", "child", Agent("searcher"), actions=["search"])
    worker = hand_off("withdrawn child", "active", Agent("worker", public=True))
    holders["active"].call("DELETE", f"/delegations/{worker['delegation_id']}")
    narrower = [{"type": "hotel_booking", "actions": ["search"]}]
    keep("narrowed", holders["active"], holders["active"].exchange(root, narrower))
    attempt("failed", "active", outcome={"state": "failed"})
    booked = attempt("confirmed", "child", outcome=confirmed)
    attempt("read", "grandchild", CASES["operation"] | {"action": "search"})
    facts = CASES["operation"]["facts"] | {"rooms": 2}
    attempt("refused", "active", CASES["operation"] | {"facts": facts}, status=403)

    terms = {"limits": {"count": {"cancel": 1}}, "reference": "R-1", "max_fee": eur("0")}
    grant("completed", alice, [entry("booking_cancellation", "hotels", ["cancel"], **terms)])
    cancel = {"type": "booking_cancellation", "action": "cancel", "data": {"disclose": []}}
    cancel |= {"facts": {"reference": "R-1", "fee": eur("0")}, "reverses": booked["attempt_id"]}
    attempt("reversal", "completed", cancel, confirmed)

    before = grant("before amendment", alice, [hotel()])
    hand_off("misfit", "before amendment", Agent("booker"))
    attempt("above reserved", "before amendment", outcome=confirmed | {"total": eur("1000.00")})
    replace = {"grant_id": before["grant_id"], "grant_management_action": "replace"}
    lower = [hotel(max_nightly_price=eur("340"))]
    grant("amended", alice, lower, holders["before amendment"], **replace)

    route = "/account/withdraw/" + grant("withdrawn", alice, [hotel()])["delegation_id"]
    alice.submit(alice.open(route).form(route))
    revoked = grant("revoked", alice, [hotel()])["refresh_token"]
    holders["revoked"].call("POST", "/revoke", {"token": revoked})

    unknown = {}
    for name in "unknown", "written off", "settled":
        grant(name, alice, [hotel()])
        unknown[name] = attempt(name, name, outcome={"state": "unknown"})["attempt_id"]
    route = f"/account/attempts/{unknown['written off']}/write-off"
    alice.submit(alice.open(route).form(route))
    admin("POST", f"/attempts/{unknown['settled']}/settle", confirmed | {"reason": "By phone"})

    for name, decision in ("asking", None), ("approved", "approve"), ("denied", "deny"):
        grant(name, alice, [hotel(confirm=["book"])])
        uri = attempt(name, name, status=403)["reasons"][0]["approval_uri"]
        if decision:
            alice.decide(uri, decision)


def types_and_clients(alice):
    grant("jwt", alice, [hotel(locations=[resource("inns")])], service="inns")
    flight = {"limits": {"count": {"hold": 1}, "total": {"currency": "INR", "amount": "18000.00"}}}
    flight |= {"origins": ["BLR"], "destinations": ["BOM"], "max_stops": 0, "max_passengers": 1}
    flight |= {"depart_after": "2027-03-09T06:00:00+05:30", "flights": "any", "refundable": True}
    flight |= {"arrive_before": "2027-03-09T12:00:00+05:30", "cabins": ["economy"]}
    entries = [
        entry("flight_booking", "airline", ["search", "hold"], **flight),
        entry("data_access", "calendar", ["read"], data={"read": ["calendar.availability"]}),
        entry("file_access", "files", ["read"], paths=["/Documents"]),
        entry("tool_call", "files", ["call"], tools=["grep"], limits={"calls": 3}),
    ]
    grant("several types", alice, entries, service="files")

    terms = {"categories": ["pens"], "max_item_price": eur("9")}
    terms["limits"] = {"count": {"order": 2}, "total": eur("90")}
    supplies = [entry("supply_order", "supplies", ["order"], **terms)]
    grant("operator's type", alice, supplies, Agent("buyer"), "supplies")
    order = {"type": "supply_order", "action": "order", "data": {"disclose": []}}
    order["facts"] = {"categories": ["pens"], "item_prices": [eur("7")], "total": eur("7")}
    attempt("order", "operator's type", order, {"state": "confirmed", "reference": "O-1"})

    grant("above ceiling", alice, [hotel()], Agent("pocket", public=True))
    form = alice.open("/account/agent/ceiling?id=pocket").form("step")
    alice.submit(form, step="save", **{"hotel_booking.max_nightly_price": "EUR 300"})
    alice.submit(alice.open("/account/agent?id=pocket").form("mute"), mute="yes")

    metadata = {"client_name": "Notes helper", "token_endpoint_auth_method": "none"}
    metadata["redirect_uris"] = ["http://127.0.0.1/callback"]
    stranger = Agent(call("POST", ISSUER + "/register", 201, json=metadata)["client_id"], True)
    asked = CODE_FLOW | {"client_id": stranger.id, "scope": "notes", "resource": resource("tools")}
    code = alice.decide("/authorize?" + urlencode(asked))["code"]
    first = stranger.redeem(code, proved=False, redirect_uri=CODE_FLOW["redirect_uri"])
    saved["rotated_refresh_token"] = rotated = first["refresh_token"]
    tokens = stranger.token(proved=False, grant_type="refresh_token", refresh_token=rotated)
    keep("stranger", stranger, tokens, "tools")


def waiting(alice):
    """What lasts a minute or two comes last."""
    agent = Agent("trip-agent")
    device = agent.ask("/device_authorization", [hotel()])
    ciba = agent.ask("/backchannel", [hotel()], login_hint="alice")
    booker = Agent("booker")
    grant("pending", alice, [hotel()])
    saved["waiting"] = {
        "key": agent.key.pkcs8,
        "link": agent.link([hotel()]),
        "device": device,
        "ciba": ciba,
        "handoff": offer("active", booker),
        "handoff_key": booker.key.pkcs8,
        "code": alice.decide(agent.link([hotel()]))["code"],
    }
    hotels = Agent("hotels")
    token = hotels.token(grant_type="client_credentials")["access_token"]
    saved["client_credentials"] = {"key": hotels.key.pkcs8, "token": token}
    # Dated ahead, so that a test has nearly two minutes in which only its being spent refuses it.
    attempt("pending", "pending", ahead=55)
    saved["token_proof"] = proof = holders["active"].key.proof("POST", ISSUER + "/token", ahead=55)
    refresh = saved["held"]["active"]["tokens"]["refresh_token"]
    form = {"grant_type": "refresh_token", "refresh_token": refresh}
    holders["active"].call("POST", "/token", form, dpop=proof)


def answers():
    routes = ["/people", "/agents", "/services", "/keys", "/grants", "/grants?ended=true"]
    routes += ["/attempts", "/people/alice", "/people/frank"]
    for name, held in saved["held"].items():
        tokens, auth = held["tokens"], (held["service"], SECRET)
        form = {"token": tokens["access_token"]}
        held["introspection"] = call("POST", ISSUER + "/introspect", data=form, auth=auth)
        routes.append(f"/grants/{tokens['grant_id']}/receipt")
        if name != "stranger":
            held["status"] = holders[name].call("GET", f"/delegations/{tokens['delegation_id']}")
    saved["admin"] = {route: admin("GET", route) for route in routes}
    saved["audit"] = [json.loads(line) for line in admin("GET", "/audit").splitlines()]
    saved["jwks"] = call("GET", ISSUER + "/jwks")
    route = f"/delegations/{saved['held']['active']['tokens']['delegation_id']}/receipt"
    saved["signed_receipt"] = holders["active"].call("GET", route, accept="application/jwt")
    saved["now"] = int(time.time())


def dump(folder, postgres):
    if not postgres:
        return "\n".join(sqlite3.connect(folder / "mandated.db").iterdump())
    command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", postgres]
    text = subprocess.check_output(command, text=True)
    kept, is_quoted = [], False
    for line in text.splitlines():
        if is_quoted:
            kept.append(line)
        elif line and not line.startswith(("--", "\\", "SET ", "SELECT pg_catalog")):
            # The tests load it into a schema of their own.
            kept.append(line.replace(" public.", " ", 1))
        else:
            continue
        is_quoted ^= line.count("'") % 2 == 1
    return "\n".join(kept)


def main(binary, postgres=None):
    folder = Path(tempfile.mkdtemp())
    shutil.copytree(HERE, folder, dirs_exist_ok=True)
    head = f'database = "{postgres}"\n' if postgres else ""
    (folder / "mandated.toml").write_text(head + (HERE / "mandated.toml").read_text())

    def run(*args, input=None):
        return subprocess.check_output([binary, *args], cwd=folder, input=input, text=True)

    Provider.start()
    server = subprocess.Popen([binary, "serve"], cwd=folder)
    try:
        while server.poll() is None:
            try:
                call("GET", ISSUER + "/readyz")
                break
            except requests.ConnectionError:
                time.sleep(0.1)
        people(run)
        alice = Browser("alice")
        saved["cookies"] = alice.session.cookies.get_dict()
        grant("expired", alice, [hotel(expires_at=later(5))])
        time.sleep(6)
        add = ["agent", "add", "scout", "--allow", "hotel_booking:search", "--json"]
        saved["scout_secrets"] = [
            json.loads(run(*add))["secret"],
            json.loads(run("agent", "rotate-secret", "scout", "--json"))["secret"],
        ]
        run("service", "add", "hostels", "--resource", resource("hostels"), "--types", "tool_call")
        run("service", "disable", "hostels")
        run("key", "rotate", "--notice", "10m")
        trees(alice)
        types_and_clients(alice)
        waiting(alice)
        answers()
    finally:
        server.terminate()
        server.wait()
    engine = "postgres" if postgres else "sqlite"
    (HERE / f"{engine}.sql").write_text(dump(folder, postgres) + "\n")
    (HERE / f"{engine}.json").write_text(json.dumps(saved, indent=1, ensure_ascii=False) + "\n")
    shutil.copyfile(folder / "key.txt", HERE / "key.txt")
    shutil.rmtree(folder)


main(*sys.argv[1:])
