"""The one place that imports rich, which draws from Python's random stream as it loads."""

import random

_state = random.getstate()  # the stream is the script's

from rich.cells import cell_len  # noqa: E402
from rich.console import Console  # noqa: E402
from rich.progress import Progress  # noqa: E402
from rich.text import Text  # noqa: E402

random.setstate(_state)

__all__ = ["Console", "Progress", "Text", "cell_len"]
