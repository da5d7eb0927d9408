"""Fixtures that the publishing tests share."""

import threading
from contextlib import contextmanager

import pytest


@pytest.fixture
def block_method(monkeypatch):
    """Make a function wait until the block ends, if `condition` accepts its arguments.

    The block gets an event that is set once a call is waiting.
    """

    @contextmanager
    def block(owner, name, condition=lambda *_: True):
        method, entered, released = getattr(owner, name), threading.Event(), threading.Event()

        def wait_then_call(*args, **kwargs):
            if condition(*args):
                entered.set()
                assert released.wait(120)
            return method(*args, **kwargs)

        monkeypatch.setattr(owner, name, wait_then_call)
        try:
            yield entered
        finally:
            released.set()

    return block
