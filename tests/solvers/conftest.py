import signal

import pytest


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A shell starts background jobs with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
