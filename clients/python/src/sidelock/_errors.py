class SidelockError(Exception):
    """The base of all errors, and itself the refusal of a bad request or one past a limit."""


class BusyError(SidelockError):
    """`wait` ran out."""


class LostError(SidelockError):
    """The hold or the place in the queue is gone. Stop the work."""

    cause: str
    """The sidecar's word for why, such as "key_removed". Or the client's: "expired" by its own
    deadline, "closed", or "forked" in a child of the process that has the hold."""

    def __init__(self, *args: object, cause: str = "ended") -> None:
        super().__init__(*args)
        self.cause = cause


class UnavailableError(SidelockError):
    """The sidecar or etcd stayed out of reach."""
