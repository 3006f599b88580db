import grpc


class SidelockError(Exception):
    """The base of all errors, and itself the refusal of a bad request or one past a limit."""


class BusyError(SidelockError):
    """`wait` ran out."""


class LostError(SidelockError):
    """The hold or the place in the queue is gone. Stop the work."""


class UnavailableError(SidelockError):
    """The sidecar or etcd stayed out of reach."""


_KINDS: dict[grpc.StatusCode, type[SidelockError]] = {
    grpc.StatusCode.ABORTED: BusyError,
    grpc.StatusCode.FAILED_PRECONDITION: LostError,
    # A broken connection shows as any of these.
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
    grpc.StatusCode.UNKNOWN: UnavailableError,
    grpc.StatusCode.INTERNAL: UnavailableError,
    grpc.StatusCode.CANCELLED: UnavailableError,
    grpc.StatusCode.DEADLINE_EXCEEDED: UnavailableError,
}


def translate(error: grpc.RpcError | ValueError) -> SidelockError:
    """gRPC raises `ValueError` for a call on a closed channel."""
    if isinstance(error, ValueError):
        return UnavailableError(str(error))
    return _KINDS.get(error.code(), SidelockError)(error.details())
