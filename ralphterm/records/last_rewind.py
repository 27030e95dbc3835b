"""What `status` says of a checkout's latest rewind."""

from ralphterm.records.state import Document


class LastRewind(Document):
    at: float
    directory: str
    # The ids of the tasks whose boxes it changed.
    opened: list[str]
    ticked: list[str]
