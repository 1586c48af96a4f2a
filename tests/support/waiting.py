import time


def wait_until(condition, timeout=120):
    """The first true value of `condition()`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout
    while True:
        spent = time.thread_time()
        if value := condition():
            return value
        assert time.monotonic() < deadline, "waited in vain"
        # A costly condition is checked less often, to leave the cores to what it waits for.
        time.sleep(min(max(0.02, 20 * (time.thread_time() - spent)), 0.5))
