"""Whether a model learns and, if it does not, which one change to the script makes it learn.

| part | job |
|---|---|
| `skill` | how much better than a constant guess some outputs are |
| `reference` | how much better a simple learner does on the same data |
| `training` | in the script's process: what was trained, and how it went |
| `variant` | the script with one thing changed, as edits of its source |
| `scales`, `layers`, `weights`, `settings`, `pairing` | the variants of each part of a script |
| `search` | runs the variants, and names the one that learns |
| `one_batch` | the test for Python and pytest |

What must stay true: a script that plainly learns is not run again; a line is named only if a run
with that line changed has learnt; to learn random labels by heart does not count.
"""
