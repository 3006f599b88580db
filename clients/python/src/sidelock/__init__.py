"""Fair, fenced locks and leader election through a sidelock sidecar. See also `sidelock.aio`."""

from ._client import Client, Hold, Leadership
from ._errors import BusyError, LostError, SidelockError, UnavailableError
from ._types import CampaignOptions, Guard, Leader, LockOptions, Observation, Queued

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
    "Queued",
    "SidelockError",
    "UnavailableError",
]
