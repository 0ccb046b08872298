"""An agent that asks a person for a hotel room, and hands the work to a searcher and a booker."""

import json
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import requests
from requests_oauth2client import BearerToken, DeviceAuthorizationPollingJob, DPoPKey

from connect import HOTEL, METADATA, connect, credentials, euros

HANDOFF = "urn:mandated:token-type:handoff"


def in_days(days: int) -> str:
    return (datetime.now(UTC) + timedelta(days)).date().isoformat()


stay = {"check_in": in_days(30), "check_out": in_days(32)}
entry = {
    "type": "hotel_booking",
    "locations": [HOTEL],
    "actions": ["search", "book"],
    "task": "Two nights in Berlin",
    "expires_at": f"{in_days(2)}T00:00:00Z",
    "limits": {"count": {"book": 1}, "total": euros(400)},
    "data": {"disclose": ["person.name"]},
    "delegation": {"agents": ["searcher", "booker"], "max_depth": 1},
    "city": "Berlin",
    **stay,
    "max_rooms": 1,
    "max_nightly_price": euros(200),
    "near": {"name": "CityCube", "lat": 52.5003, "lon": 13.2706, "max_meters": 2000},
    "cancellable_until": f"{in_days(28)}T00:00:00Z",
    "max_cancellation_fee": euros(0),
    "refund_methods": ["original_payment"],
}

# Each agent has a key of its own, which it never shares.
planner, planner_key = connect("trip-agent"), DPoPKey.generate()
device = planner.authorize_device(authorization_details=json.dumps([entry]))
print(f"Open {device.verification_uri_complete}", flush=True)
poll = DeviceAuthorizationPollingJob(planner, device, dpop_key=planner_key)
while (grant := poll()) is None:
    pass


def delegate(parent: BearerToken, agent: str, **work: object) -> BearerToken:
    """A sub-agent usually runs elsewhere: it sends its thumbprint, and gets the handoff back."""
    child, child_key = connect(agent), DPoPKey.generate()
    handoff = planner.token_exchange(
        subject_token=parent,
        requested_token_type=HANDOFF,
        delegate_to=agent,
        delegate_jkt=child_key.dpop_jkt,
        authorization_details=json.dumps([{"type": "hotel_booking", **work}]),
        dpop_key=planner_key,
    )
    return child.token_exchange(
        subject_token=handoff.access_token, subject_token_type=HANDOFF, dpop_key=child_key
    )


searcher = delegate(
    grant,
    "searcher",
    actions=["search"],
    task="Find rooms",
    deliverable="A list of rooms, best first",
)
found = requests.get(f"{HOTEL}/rooms", params=stay, auth=searcher, timeout=30)
found.raise_for_status()

booker = delegate(
    grant,
    "booker",
    actions=["book"],
    data={"disclose": ["person.name"]},
    task="Book the best room that the person allows",
    deliverable="A booking reference",
)
for room in found.json():
    answer = requests.post(
        f"{HOTEL}/bookings",
        params={"room": room, **stay},
        # One key for each thing that you mean to do. After a timeout, send the same key again.
        headers={"Idempotency-Key": str(uuid4())},
        auth=booker,
        timeout=30,
    )
    if answer.status_code != 403:
        print(f"{room}: {answer.status_code} {answer.text.strip()}")
        break
    refusal = answer.json()
    print(f"{room}: refused:", *(reason["message"] for reason in refusal["reasons"]))
    if refusal["next"] in ("stop", "wait"):
        break

url = f"{METADATA['delegations_endpoint']}/{grant.delegation_id}/receipt"
receipt = requests.get(url, auth=credentials("trip-agent"), timeout=10).json()
print(f"The grant is {receipt['state']}. Left: {json.dumps(receipt['remaining'])}")
