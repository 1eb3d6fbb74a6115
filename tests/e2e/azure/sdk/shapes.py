"""Compares JSON with the SDK's models, which Microsoft generates from the API's specification."""

import datetime
import enum
import typing
from collections.abc import Iterator
from typing import Any

from azure.mgmt.containerservice import models

JSON_TYPES: dict[Any, tuple[type, ...]] = {
    str: (str,),
    bool: (bool,),
    int: (int,),
    float: (int, float),
    datetime.datetime: (str,),
}


def departures(shape: Any, value: Any, path: str, *, is_request: bool) -> Iterator[str]:
    """Each field that is unknown, of the wrong type, not in its enum or, in a request, read-only.

    The service itself answers with null and "" for what it might have left out, so a reply may too.
    """
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if not is_request and value in (None, ""):
        return
    if origin is typing.Union:
        # An enum is written as a union of str and the enum. Only its known values pass here.
        narrowest = [choice for choice in arguments if choice is not type(None)][-1]
        yield from departures(narrowest, value, path, is_request=is_request)
    elif origin is list and isinstance(value, list):
        for index, item in enumerate(value):
            yield from departures(arguments[0], item, f"{path}[{index}]", is_request=is_request)
    elif origin is dict and isinstance(value, dict):
        for key, item in value.items():
            yield from departures(arguments[1], item, f"{path}.{key}", is_request=is_request)
    elif isinstance(shape, enum.EnumMeta):
        if value not in list(shape):
            yield f"{path}: {value!r} is no {shape.__name__}"
    elif origin is None and shape not in JSON_TYPES and isinstance(value, dict):
        yield from field_departures(shape, value, path, is_request=is_request)
    elif type(value) not in JSON_TYPES.get(shape, ()):
        yield f"{path}: {value!r} is no {shape}"


def field_departures(model: Any, value: dict[str, Any], path: str, *, is_request: bool) -> Iterator[str]:
    shapes = typing.get_type_hints(model, localns={"_models": models})
    # A model works out its fields' names in JSON when its first instance is made.
    fields = {field._rest_name: (shapes[name], field) for name, field in model()._attr_to_rest_field.items()}
    for name, item in value.items():
        if name not in fields:
            yield f"{path}.{name}: unknown field"
        elif is_request and fields[name][1]._visibility == ["read"]:
            yield f"{path}.{name}: read-only"
        else:
            yield from departures(fields[name][0], item, f"{path}.{name}", is_request=is_request)
