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
        return (pair for batch in chain(first, batches) for pair in _with_sources(batch, _run(batch)))
    return _pooled(chain(first, batches), processes)


def _pooled(batches: Iterator[list[_Task]], processes: int) -> Iterator[Any]:
    import multiprocessing
    from concurrent.futures import Future, ProcessPoolExecutor

    preload()
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _follow_parent) as pool:
        running: deque[tuple[list[_Task], Future[list[Any]]]] = deque()
        for batch in batches:
            running.append((batch, pool.submit(_run, batch)))
            if len(running) > 4 * processes:
                done, results = running.popleft()
                yield from _with_sources(done, results.result())
        for done, results in running:
            yield from _with_sources(done, results.result())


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


def _run(batch: list[_Task]) -> list[tuple[int, Any]]:
    """Each result with the place of its task."""
    read = ((at, each) for at, (source, given) in enumerate(batch) for each in ([given] if given else source.read()))
    results: list[tuple[int, Any]] = []
    # Many are read before any is worked on, which saves 8%. Not all, since a small archive can hold a great deal.
    for some in _portions((pair, len(pair[1][1])) for pair in read):
        for at, found in some:
            results += [(at, result) for result in (_work(found, batch[at][0]) if isinstance(found, Mail) else [found])]
    return results


def _with_sources(batch: list[_Task], results: list[tuple[int, Any]]) -> list[tuple[Any, Source]]:
    return [(result, batch[at][0]) for at, result in results]
