"""A hotel that asks the gate before it does anything. It needs no cryptography."""

from datetime import date
from urllib.parse import urlsplit

import requests
from flask import Flask, abort, make_response, request
from flask.typing import ResponseReturnValue

from connect import HOTEL, METADATA, connect, credentials, euros

EUROS_A_NIGHT = {"suite": 380, "garden": 120}
bookings: dict[str, tuple[str, str]] = {}

app = Flask(__name__)
client = connect("hotels")


def gate(path: str, **body: object) -> requests.Response:
    url = METADATA["gate_endpoint"] + path
    return requests.post(url, json=body, auth=credentials("hotels"), timeout=10)


def token() -> str:
    given = request.authorization
    if given is None or given.type != "dpop" or not given.token:
        abort(make_response("", 401, {"WWW-Authenticate": "DPoP"}))
    return given.token


def attempt(action: str, facts: dict[str, object], disclose: list[str]) -> str:
    """Return the attempt's id if the gate says go. Otherwise end the request."""
    stay = {name: request.args[name] for name in ("check_in", "check_out")}
    answer = gate(
        "/attempts",
        token=token(),
        # The gate checks the proof, against a URL that comes from our own configuration.
        dpop={
            "proof": request.headers.get("DPoP", ""),
            "method": request.method,
            "url": HOTEL + request.path,
        },
        idempotency_key=request.headers.get("Idempotency-Key"),
        operation={
            "type": "hotel_booking",
            "action": action,
            "facts": {"city": "Berlin", **stay, **facts},
            "data": {"disclose": disclose},
        },
    )
    if answer.status_code in (400, 403, 409):
        # The agent is told why it was refused, or what became of its earlier try.
        abort(make_response(answer.json(), answer.status_code))
    if answer.status_code != 201:
        abort(503)
    return str(answer.json()["attempt_id"])


@app.get("/rooms")
def search() -> ResponseReturnValue:
    attempt("search", {}, disclose=[])
    return list(EUROS_A_NIGHT)


@app.post("/bookings")
def book() -> ResponseReturnValue:
    room = request.args["room"]
    check_in = request.args.get("check_in", type=date.fromisoformat)
    check_out = request.args.get("check_out", type=date.fromisoformat)
    nights = (check_out - check_in).days if check_in and check_out else 0
    if room not in EUROS_A_NIGHT or not 1 <= nights <= 30:
        return {"error": "name a room, and a stay of 1 to 30 nights"}, 400

    standing = client.introspect_token(token())
    # The price and the terms come from the hotel, never from the agent.
    facts: dict[str, object] = {
        "rooms": 1,
        "nightly_prices": [euros(EUROS_A_NIGHT[room])] * nights,
        "required_charges": euros(0),
        "total": euros(EUROS_A_NIGHT[room] * nights),
        "position": {"lat": 52.505, "lon": 13.28},
        "cancellable_until": f"{check_in}T00:00:00Z",
        "cancellation_fee": euros(0),
        "refund_method": "original_payment",
    }
    attempt_id = attempt("book", facts, disclose=["person.name"])

    # A real hotel stores the attempt, books before `submit_by`, and repeats its report
    # until it is heard.
    bookings[attempt_id] = (standing["sub"], room)
    reference = f"H-{len(bookings)}"
    gate(f"/attempts/{attempt_id}/outcome", state="confirmed", reference=reference)
    return {"reference": reference}, 201


@app.errorhandler(requests.RequestException)
def unreachable(_: requests.RequestException) -> ResponseReturnValue:
    return "", 503


if __name__ == "__main__":
    app.run(urlsplit(HOTEL).hostname, urlsplit(HOTEL).port)
