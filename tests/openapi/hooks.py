"""Points some generated requests at a real grant, so that they get past the first lookup."""

import json
import os
import zlib

import schemathesis

REAL = json.loads(os.environ["REAL"])


@schemathesis.hook
def map_case(context, case):
    # A hash and not a random number, so that a seed always gives the same requests.
    dice = zlib.crc32(repr((case.path_parameters, case.body)).encode())
    if dice % 4 == 0:
        return case
    for prefix, real in REAL["ids"].items():
        if case.operation.path.startswith(prefix) and case.meta.generation.mode.is_positive:
            case.path_parameters = dict.fromkeys(case.path_parameters or {}, real)
    operation = case.body.get("operation") if isinstance(case.body, dict) else None
    if isinstance(operation, dict) and case.meta.generation.mode.is_positive:
        case.body.pop("delegation_id", None)
        case.body["token"] = REAL["token"]
        if dice % 4 > 1:
            operation.update(type="file_access", action="read", id=None)
        if dice % 4 > 2:
            operation.update(facts={"path": "/notes/today"}, reverses=None)
    return case
