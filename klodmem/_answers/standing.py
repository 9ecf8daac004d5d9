"""Where a session stands: what someone who takes it over must know first."""

from typing import NamedTuple


class Standing(NamedTuple):
    """Scripts get these fields as JSON."""

    state: str
    request: str
    request_ref: str
