"""An app with its sidecar, real or fake, so that one scenario can run on both."""

import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from driver import Call, Driver
from servers import Sidecar


class Stage:
    def __init__(self, app: Driver, **client: str) -> None:
        self._app, self._client = app, client

    def start(self, verb: str, name: str, **args: object) -> Call:
        return self._app.start(verb, name, **self._client, **args)

    def lock(self, name: str, **args: object) -> Call:
        return self.start("lock", name, **args)

    def hold(self, name: str, **args: object) -> Call:
        return self.lock(name, **args).granted()

    def queue(self, name: str, **args: object) -> Call:
        waiter = self.lock(name, on_queued=True, **args)
        waiter.expect("queued")
        return waiter


class RealStage(Stage):
    def __init__(self, app: Driver, sidecar: Sidecar) -> None:
        super().__init__(app)
        self._sidecar = sidecar

    def taken(self, name: str) -> AbstractContextManager[None]:
        return self._sidecar.taken(name)

    def remove_key(self, name: str) -> None:
        self._sidecar.etcd.delete(*self._sidecar.tickets(name))

    def is_held(self, name: str) -> bool:
        return any(not key.endswith("/rival") for key in self._sidecar.tickets(name))

    def advance(self, milliseconds: int) -> None:
        time.sleep(milliseconds / 1000)


class FakeStage(Stage):
    def __init__(self, app: Driver) -> None:
        super().__init__(app, fake=uuid.uuid4().hex[:8])

    def do(self, action: str, name: str = "", **args: object) -> None:
        self.start("fake", name, do=action, **args).expect("ok")

    @contextmanager
    def taken(self, name: str) -> Iterator[None]:
        self.do("busy", name)
        yield
        self.do("free", name)

    def remove_key(self, name: str) -> None:
        self.do("lose", name, cause="key_removed")

    def is_held(self, name: str) -> bool:
        return {"held": True, "not_held": False}[self.start("fake", name, do="is_held").next()[0]]

    def advance(self, milliseconds: int) -> None:
        self.do("advance", ms=milliseconds)
