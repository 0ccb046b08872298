"""Reads a JSON list of schemas, and prints for each what Gemini's SDK finds wrong, or null."""

import json
import sys
import warnings
from typing import Any

from google.genai import types


def check(schema: types.Schema) -> None:
    """The SDK's type has room for these, but the Gemini Developer API refuses them."""
    assert schema.additional_properties is None, "additionalProperties"
    assert schema.type or schema.any_of, "no type"
    assert schema.type != types.Type.OBJECT or schema.properties, "an object with no properties"
    assert schema.type != types.Type.ARRAY or schema.items, "an array with no items"
    assert set(schema.required or []) <= set(schema.properties or {}), "an unknown required name"
    for inner in [*(schema.properties or {}).values(), *(schema.any_of or []), schema.items]:
        if inner is not None:
            check(inner)


def fault(schema: dict[str, Any]) -> str | None:
    try:
        with warnings.catch_warnings():
            # The SDK only warns of a `type` that it does not know.
            warnings.simplefilter("error", UserWarning)
            check(types.Schema.model_validate(schema))
    except (ValueError, AssertionError, UserWarning) as error:
        return str(error)
    return None


print(json.dumps([fault(schema) for schema in json.load(sys.stdin)]))
