"""Reads many messages and works on each, on all cores when the input is large enough to repay starting them."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from spamd.bayes.features import preload
from spamd.mailboxes.files import Source
from spamd.mailboxes.found import Found, LeftOut, Mail, Unreadable

T = TypeVar("T")

_BATCH_BYTES = 1 << 20
_BATCH_ITEMS = 128
_WORTH_A_POOL = 4  # batches


Work = Callable[[Mail, Source], Iterable[T]]
_Task = tuple[Source, Found | None]  # a small file is read by the process that works on it

_work: Work[Any]  # inherited through the fork


def each_message(
    sources: Iterable[Source], work: Work[T], processes: int
) -> Iterator[tuple[T | Unreadable | LeftOut, Source]]:
    """In the order of the sources."""
    global _work
    _work = work
    batches = _portions(_tasks(sources))
    first = list(islice(batches, _WORTH_A_POOL))
    if processes == 1 or len(first) < _WORTH_A_POOL:
        return chain.from_iterable(map(_run, chain(first, batches)))
    return _pooled(chain(first, batches), processes)


def _pooled(batches: Iterator[list[_Task]], processes: int) -> Iterator[Any]:
    import multiprocessing
    from concurrent.futures import Future, ProcessPoolExecutor

    preload()
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _follow_parent) as pool:
        running: deque[Future[list[Any]]] = deque()
        for batch in batches:
            running.append(pool.submit(_run, batch))
            if len(running) > 4 * processes:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()


def _follow_parent() -> None:
    import multiprocessing
    import signal
    import threading

    def leave_with_it() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_it, daemon=True).start()


def _portions(sized: Iterable[tuple[T, int]]) -> Iterator[list[T]]:
    """Items with their sizes in bytes, in lists that are small enough to hold."""
    batch: list[T] = []
    filled = 0
    for item, size in sized:
        batch.append(item)
        filled += size
        if filled >= _BATCH_BYTES or len(batch) == _BATCH_ITEMS:
            yield batch
            batch, filled = [], 0
    if batch:
        yield batch


def _tasks(sources: Iterable[Source]) -> Iterator[tuple[_Task, int]]:
    for source in sources:
        try:
            size = os.stat(source.path).st_size
        except OSError:
            size = 0
        if source.path != "-" and (source.listed_in or size < _BATCH_BYTES):
            yield (source, None), size
        else:
            for found in source.read():
                yield (source, found), len(found[1])


def _run(batch: list[_Task]) -> list[Any]:
    results: list[tuple[Any, Source]] = []
    for source, given in batch:
        for found in [given] if given else source.read():
            for result in _work(found, source) if isinstance(found, Mail) else [found]:
                results.append((result, source))
    return results
