"""The clock that orders restore points, and what is compared with them."""

import threading
import time


class Clock:
    """Microseconds since 1970, never the same twice, so that they give an order."""

    def __init__(self) -> None:
        self._last, self._lock = 0, threading.Lock()

    def __call__(self) -> int:
        with self._lock:
            self._last = max(self._last + 1, time.time_ns() // 1000)
            return self._last


now = Clock()
