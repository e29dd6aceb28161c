"""A thread that is started before the fence, which binds only the thread that raises it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue


class Outside:
    """Unlike a `ThreadPoolExecutor`, it still works while Python waits for the script's threads."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], object], Future[object]]] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def do(self, action: Callable[[], object]) -> None:
        done: Future[object] = Future()
        self._jobs.put((action, done))
        done.result()

    def _work(self) -> None:
        while True:
            action, done = self._jobs.get()
            try:
                done.set_result(action())
            except Exception as error:
                done.set_exception(error)
