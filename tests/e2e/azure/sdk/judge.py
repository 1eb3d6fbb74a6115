"""Prints a line for each way in which recorded requests differ from any that the SDK could send.

Usage: judge.py REQUESTS.json
"""

import json
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from azure.core.rest import HttpRequest
from azure.mgmt.containerservice import models
from azure.mgmt.containerservice.operations import _operations as sdk

from shapes import departures

NAME = "anyname"

# What builds each request, how many names its path has, and the model of its body.
OPERATIONS: list[tuple[Callable[..., HttpRequest], int, Any]] = [
    (sdk.build_container_service_list_node_image_versions_request, 2, None),
    (sdk.build_managed_clusters_get_request, 3, None),
    (sdk.build_agent_pools_get_request, 4, None),
    (sdk.build_agent_pools_create_or_update_request, 4, models.AgentPool),
    (sdk.build_agent_pools_delete_machines_request, 4, models.AgentPoolDeleteMachinesParameter),
    (sdk.build_machines_list_request, 4, None),
    (sdk.build_machines_get_request, 5, None),
    (sdk.build_machines_create_or_update_request, 5, models.Machine),
]


def faults(request: dict[str, Any]) -> Iterator[str]:
    for build, names, model in OPERATIONS:
        example = build(*[NAME] * names)
        url = urlsplit(example.url)
        pattern = re.escape(url.path).replace(NAME, "[^/]+")
        if example.method == request["method"] and re.fullmatch(pattern, request["path"]):
            if parse_qs(url.query)["api-version"] != [request["api_version"]]:
                yield f"the SDK asks for {url.query}"
            if model is not None:
                yield from departures(model, request["body"], "body", is_request=True)
            return
    yield "the SDK has no such operation"


def main(recording: str) -> None:
    for request in json.loads(Path(recording).read_text(encoding="utf-8")):
        for fault in faults(request):
            print(f"{request['method']} {request['path']}: {fault}")


if __name__ == "__main__":
    main(*sys.argv[1:])
