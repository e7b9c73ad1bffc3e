"""Processes a stream as it arrives, in bounded memory, optionally in worker processes."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from threading import Condition, Thread

# How many seconds an incomplete batch waits for more items.
BATCH_TIMEOUT = 0.05


def iter_available_batches[T](
    items: Iterable[T], get_size: Callable[[T], int], max_size: int, timeout: float = BATCH_TIMEOUT
) -> Iterator[list[T]]:
    """Yield batches of about `max_size`, or the items that have arrived within `timeout` seconds.

    A thread consumes `items`, at most one batch ahead, so a blocking read delays no earlier item.
    An exception from `items` is raised after the items that preceded it.
    """
    condition = Condition()
    pending: list[T] = []
    pending_size = 0
    is_finished = False
    errors: list[BaseException] = []

    def is_full_or_finished() -> bool:
        return pending_size >= max_size or is_finished

    def has_capacity() -> bool:
        return pending_size < max_size or is_finished

    def consume_items() -> None:
        nonlocal pending_size, is_finished
        try:
            for item in items:
                with condition:
                    pending.append(item)
                    pending_size += get_size(item)
                    if len(pending) == 1 or pending_size >= max_size:
                        condition.notify()
                        condition.wait_for(has_capacity)
                    if is_finished:
                        return
        except BaseException as error:
            errors.append(error)
        with condition:
            is_finished = True
            condition.notify()

    Thread(target=consume_items, daemon=True).start()
    try:
        while True:
            with condition:
                condition.wait_for(lambda: pending or is_finished)
                condition.wait_for(is_full_or_finished, timeout)
                batch = pending.copy()
                pending.clear()
                pending_size = 0
                condition.notify()
            if not batch:
                break
            yield batch
    finally:
        with condition:
            is_finished = True
            condition.notify()
    if errors:
        raise errors[0]


_worker_function: Callable


def _initialize_worker(function: Callable) -> None:
    global _worker_function
    _worker_function = function
    if torch := sys.modules.get("torch"):  # Unpickling `function` imported it, if it is needed.
        torch.set_num_threads(1)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call_worker_function(item: object) -> object:
    return _worker_function(item)


def map_in_processes[T, R](
    function: Callable[[T], R], items: Iterable[T], worker_count: int
) -> Iterator[tuple[T, R]]:
    """Yield each item with its result, in order, as soon as the result is ready.

    `function` is sent once to each single-threaded worker. About two items per worker are in
    flight. With one worker, `function` runs in this process.
    """
    if worker_count == 1:
        yield from ((item, function(item)) for item in items)
        return
    pool = ProcessPoolExecutor(worker_count, initializer=_initialize_worker, initargs=(function,))
    call: Callable = _call_worker_function
    try:
        tasks = ((item, pool.submit(call, item)) for item in items)
        for batch in iter_available_batches(tasks, lambda _: 1, worker_count + 1, timeout=0):
            for item, future in batch:
                yield item, future.result()
    finally:
        pool.shutdown(cancel_futures=True)
