"""All that a child needs to know, as plain JSON."""

from typing import Any, TypedDict

VARIABLE = "NNVET_ORDERS"  # startup/sitecustomize.py takes it out of the child's environment


class Orders(TypedDict):
    board: str
    options: dict[str, Any]
    project: str
    files: dict[str, str]  # the reports, by format
    frameworks: list[str]
    prefix: str  # of the Python that has nnvet
    first_on_path: str
