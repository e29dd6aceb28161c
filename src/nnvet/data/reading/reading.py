"""One pass over a data file, with a progress bar where a terminal shows it."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from nnvet.analysis.wording import size_text
from nnvet.data.reading.layout import Dialect
from nnvet.data.reading.opening import opened
from nnvet.data.reading.source import Batch, Table
from nnvet.data.reading.summary import summarise
from nnvet.data.tables import Summary
from nnvet.model.errors import InputError
from nnvet.report.console import Console, Progress


def read_summary(file: Path, dialect: Dialect) -> Summary:
    with _progress_bar() as progress, opened(file, dialect) as source:
        return summarise(file, source, progress)


def read_whole(
    file: Path, dialect: Dialect, amend: Callable[[Summary], Summary]
) -> tuple[Summary, list[NDArray[Any]]]:
    """The summary as `amend` leaves it, and all the cells of each of its columns."""
    with opened(file, dialect) as source:
        kept: list[list[Batch]] = [[] for _ in source.tables]
        for table, batches in zip(source.tables, kept, strict=True):
            table.batches = _keeping(table.batches, batches)
        summary = amend(summarise(file, source, lambda _: None))
    are_text = (column.type == "text" for column in summary.columns.values())
    columns = []
    for number, table in enumerate(source.tables):
        table.batches = kept[number]
        texts = [position for position in range(len(table.names)) if next(are_text)]
        if any(position not in batch.words for batch in table.batches for position in texts):
            # They were taken for numbers at first, and only the file knows 007 from 7.
            with opened(file, dialect) as again:
                for old, batch in zip(table.batches, again.tables[number].batches, strict=True):
                    old.words = {position: batch.text(position) for position in texts}
        columns += [_joined(table, n, n in texts) for n in range(len(table.names))]
    return summary, columns


@contextmanager
def _progress_bar() -> Iterator[Callable[[float], object]]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("reading", total=1)
        yield lambda share: bar.update(task, completed=share)


def _keeping(batches: Iterable[Batch], kept: list[Batch]) -> Iterator[Batch]:
    # Joining the batches needs their size once more.
    room = psutil.virtual_memory().available / 2
    size = 0
    for batch in batches:
        size += batch.numbers.nbytes
        size += sum(sum(map(sys.getsizeof, cells)) for cells in batch.words.values())
        if size / batch.done > room:
            raise InputError(f"its {size_text(int(size / batch.done))} would not fit in memory")
        kept.append(replace(batch, spelt=None))  # the spelling would double the memory
        yield batch


def _joined(table: Table, position: int, is_text: bool) -> NDArray[Any]:
    parts = (one.words[position] if is_text else one.numbers[position] for one in table.batches)
    return np.concatenate([np.empty(0), *parts]).reshape(table.row_axes or -1)
