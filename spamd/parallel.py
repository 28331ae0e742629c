"""Reads many messages and works on each, on all cores when the input is large enough to repay starting them."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from spamd.batches import portions
from spamd.bayes.features import preload
from spamd.mailboxes.files import Source
from spamd.mailboxes.found import Found, LeftOut, Mail, Unreadable

_BATCH_BYTES = 1 << 20
_WORTH_A_POOL = 4  # tasks


type Work[T] = Callable[[Mail, Source], Iterable[T]]
_Task = tuple[Source, Found | None]  # a small file is read by the process that works on it

_work: Callable[[Any], Any]  # inherited through the fork


def each_message[T](
    sources: Iterable[Source], work: Work[T], processes: int
) -> Iterator[tuple[T | Unreadable | LeftOut, Source]]:
    """In the order of the sources."""
    for batch, results in each_result(partial(_run, work), portions(_tasks(sources), _BATCH_BYTES), processes):
        for at, result in results:
            yield result, batch[at][0]


def each_result[T, R](work: Callable[[T], R], tasks: Iterable[T], processes: int) -> Iterator[tuple[T, R]]:
    """In the order of the tasks. They and the results are pickled; `work` is not."""
    tasks = iter(tasks)
    first = list(islice(tasks, _WORTH_A_POOL))
    if processes == 1 or len(first) < _WORTH_A_POOL:
        return ((task, work(task)) for task in chain(first, tasks))
    return _pooled(work, chain(first, tasks), processes)


def _pooled[T, R](work: Callable[[T], R], tasks: Iterator[T], processes: int) -> Iterator[tuple[T, R]]:
    import multiprocessing
    from concurrent.futures import Future, ProcessPoolExecutor

    global _work
    _work = work
    preload()
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _follow_parent) as pool:
        running: deque[tuple[T, Future[R]]] = deque()
        for task in tasks:
            running.append((task, pool.submit(_do, task)))
            if len(running) > 4 * processes:
                done, result = running.popleft()
                yield done, result.result()
        for done, result in running:
            yield done, result.result()


def _do(task: Any) -> Any:
    return _work(task)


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


def _run(work: Work[Any], batch: list[_Task]) -> list[tuple[int, Any]]:
    """Each result with the place of its task."""
    read = ((at, each) for at, (source, given) in enumerate(batch) for each in ([given] if given else source.read()))
    results: list[tuple[int, Any]] = []
    # Many are read before any is worked on, which saves 8%. Not all, since a small archive can hold a great deal.
    for some in portions(((pair, len(pair[1][1])) for pair in read), _BATCH_BYTES):
        for at, found in some:
            results += [(at, result) for result in (work(found, batch[at][0]) if isinstance(found, Mail) else [found])]
    return results
