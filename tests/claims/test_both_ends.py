"""Two threads share a list of work."""

import threading

import pytest

from sgdsim.claims.both_ends import from_both_ends
from sgdsim.engine import devices


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(devices, "cores", lambda: 2)


def test_each_item_is_done_once_and_results_keep_their_order():
    met, done = threading.Barrier(2, timeout=60), []

    def work(item, stop):
        if item in (0, 9):
            met.wait()
        done.append(item)
        return -item

    assert list(from_both_ends(work, range(10))) == [-item for item in range(10)]
    assert sorted(done) == list(range(10))


def test_an_error_at_the_back_waits_for_its_turn():
    failed = threading.Event()

    def work(item, stop):
        if item == 2:
            failed.set()
            raise KeyError(item)
        return failed.wait(60)

    results = from_both_ends(work, range(3))
    assert next(results) and next(results)
    with pytest.raises(KeyError):
        next(results)


def test_an_interrupt_stops_the_other_thread():
    met, seen = threading.Barrier(2, timeout=60), {}

    def work(item, stop):
        seen[item] = threading.current_thread()
        met.wait()
        if stop is None:
            raise KeyboardInterrupt
        stop.wait(60)

    with pytest.raises(KeyboardInterrupt):
        list(from_both_ends(work, range(5)))
    seen[4].join(30)
    assert not seen[4].is_alive() and set(seen) == {0, 4}
