import threading

import pytest

from taiyaku.utils.threads import map_in_threads

TIMEOUT_SECONDS = 30


def test_items_run_concurrently_and_results_stay_in_order():
    barrier = threading.Barrier(3, timeout=TIMEOUT_SECONDS)

    def negate(number):
        barrier.wait()
        return -number

    assert map_in_threads(negate, range(9), 3) == [-number for number in range(9)]


def test_worker_error_is_raised_in_caller():
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)
    caller = threading.current_thread()

    def fail_in_worker(_):
        barrier.wait()
        if threading.current_thread() is not caller:
            raise ValueError("worker")

    with pytest.raises(ValueError, match="worker"):
        map_in_threads(fail_in_worker, range(2), 2)


def test_interrupt_neither_waits_for_running_items_nor_starts_more():
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)
    may_finish = threading.Event()
    caller = threading.current_thread()
    threads = []

    def interrupt_caller(_):
        threads.append(threading.current_thread())
        barrier.wait()
        if threading.current_thread() is caller:
            raise KeyboardInterrupt
        may_finish.wait(TIMEOUT_SECONDS)

    with pytest.raises(KeyboardInterrupt):
        map_in_threads(interrupt_caller, range(10), 2)
    [worker] = set(threads) - {caller}
    assert worker.is_alive()
    assert worker.daemon
    may_finish.set()
    worker.join()
    assert len(threads) == 2
