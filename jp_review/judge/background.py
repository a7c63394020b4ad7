"""Runs the coroutines of a judge in a thread of their own, which any thread can cancel."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jp_review.judge.requests import RunStoppedError

_POLL_INTERVAL_SECONDS = 0.05


def run_cancellable(coroutine: Coroutine[Any, Any, None], cancel_event: threading.Event) -> None:
    """Run `coroutine` until it ends or `cancel_event` is set, as `KeyboardInterrupt` does.

    It has its own event loop, so the caller may have a running one, as in a notebook.
    """

    async def watch_task() -> None:
        task = asyncio.create_task(coroutine)
        while not (task.done() or cancel_event.is_set()):
            await asyncio.wait([task], timeout=_POLL_INTERVAL_SECONDS)
        if task.cancel():
            await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(asyncio.run, watch_task())
        try:
            future.result()
        except KeyboardInterrupt:
            cancel_event.set()
            raise


async def process_items[Item](
    items: Iterable[Item], process_item: Callable[[Item], Awaitable[None]], worker_count: int
) -> None:
    """Call `process_item` on `items`, `worker_count` at a time.

    After a `RunStoppedError` no further item starts. Those in progress finish, since their
    requests are paid for, and then the first error is raised.
    """
    remaining, errors = iter(items), list[RunStoppedError]()

    async def run_worker() -> None:
        for item in remaining:
            if errors:
                return
            try:
                await process_item(item)
            except RunStoppedError as error:
                errors.append(error)

    async with asyncio.TaskGroup() as group:
        for _ in range(worker_count):
            group.create_task(run_worker())
    if errors:
        raise errors[0]
