"""`python -m nnvet`."""

import os
import sys

if __name__ == "__main__":
    # As for the `nnvet` command. The working folder may hold a `click.py` of the user's.
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(sys.executable)  # noqa: PTH120
    from nnvet.cli import main

    main()
