"""Where blocking steps run."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def executor_for(jobs: int) -> ThreadPoolExecutor:
    """A thread for each task that can be under way. One task has nothing to keep the event loop free for."""
    return ThreadPoolExecutor(2 * jobs) if jobs > 1 else _OnTheSpot()


class _OnTheSpot(ThreadPoolExecutor):
    def submit(self, step: Callable[P, T], /, *arguments: P.args, **options: P.kwargs) -> Future[T]:
        done: Future[T] = Future()
        try:
            done.set_result(step(*arguments, **options))
        except Exception as error:
            done.set_exception(error)
        return done
