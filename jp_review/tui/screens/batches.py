"""Runs a slow generator in a thread, and hands its items to the event loop in batches."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, Generator
from contextlib import closing

_FIRST_INTERVAL_SECONDS = 0.01
_MAX_INTERVAL_SECONDS = 0.4


async def iter_batches[Item](items: Generator[Item]) -> AsyncGenerator[list[Item]]:
    """Yield `items` in batches, at intervals that grow. Closing this stops the thread."""
    queue, stop_event = deque[Item](), threading.Event()

    def fill_queue() -> None:
        with closing(items):
            for item in items:
                queue.append(item)
                if stop_event.is_set():
                    break

    task, interval = asyncio.ensure_future(asyncio.to_thread(fill_queue)), _FIRST_INTERVAL_SECONDS
    try:
        while not task.done() or queue:
            await asyncio.wait([task], timeout=interval)
            if batch := [queue.popleft() for _ in range(len(queue))]:
                interval = min(2 * interval, _MAX_INTERVAL_SECONDS)
                yield batch
        task.result()
    finally:
        stop_event.set()
        task.cancel()
