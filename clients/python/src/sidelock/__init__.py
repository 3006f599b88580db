"""Fair, fenced locks and leader election through a sidelock sidecar. See also `sidelock.aio`."""

from ._client import Client, Hold, Leadership
from ._errors import BusyError, LostError, SidelockError, UnavailableError
from ._partitions import Partition
from ._types import (
    CampaignOptions,
    Guard,
    Leader,
    LockOptions,
    Observation,
    OnceOptions,
    Outcome,
    Queued,
)

__all__ = [
    "BusyError",
    "CampaignOptions",
    "Client",
    "Guard",
    "Hold",
    "Leader",
    "Leadership",
    "LockOptions",
    "LostError",
    "Observation",
    "OnceOptions",
    "Outcome",
    "Partition",
    "Queued",
    "SidelockError",
    "UnavailableError",
]
