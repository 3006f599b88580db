"""Notices that the code which owned a hold is gone, even if none of its clean-up ran.

A signal handler can raise at the first instruction of `__exit__`, before any `try`. So the owner is
watched from outside, by a weak reference, whose callback is C code that no handler can interrupt.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ._claim import Claim
from ._native import thread_id

Method = TypeVar("Method", bound=Callable[..., Any])


class _Watch(weakref.ref[object]):
    """Once its object is gone, it is put in the reactor's inbox as a job."""

    __slots__ = ("claim",)
    claim: Claim

    def __call__(self) -> None:
        self.claim.abandon()


def abandon_with(owner: object, claim: Claim) -> None:
    watch = _Watch(owner, claim.reactor.inbox.append)
    watch.claim, claim.watch = claim, watch


class _Exit:
    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, block: object, _: object = None) -> Callable[..., Any]:
        if block is None:
            return self._method
        bound = functools.partial(self._method, block)
        vars(block)[f"_exit_in_{thread_id()}"] = weakref.ref(bound)
        return bound


def marks_the_statement(exit_method: Method) -> Method:
    """Makes `__exit__` an object that lives exactly as long as the `with` statement runs.

    The statement looks it up before entering, and has the only reference. The context manager
    itself would not do, as a variable or a traceback can keep that for ever.
    """
    return cast(Method, _Exit(exit_method))


def statement_or(block: object) -> object:
    """The mark of the `with` statement that is entering `block`, or else the block itself."""
    mark = vars(block).pop(f"_exit_in_{thread_id()}", None)
    return (mark and mark()) or block
