"""What may differ when code is run again. Plain data, so that a rule can propose one."""

from dataclasses import dataclass

from nnvet.model.location import Span


@dataclass(frozen=True, slots=True)
class EditSource:
    """`text` takes the place of a stretch of one of the user's files. An empty stretch inserts."""

    span: Span  # with both lines and both columns
    text: str


@dataclass(frozen=True, slots=True)
class SetSetting:
    """A capture refuses a name that it does not know."""

    name: str
    value: object


Change = EditSource | SetSetting
