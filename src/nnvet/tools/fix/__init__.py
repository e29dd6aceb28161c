"""`nnvet fix`: tries small edits against a fault, and keeps the one that a rerun singles out.

| part | job |
|---|---|
| `leads`, `slips` | write edits: from rules and the last commit, and from the values in scope |
| `evidence` | ranks them by the rest of the user's code |
| `search` | tries them inside one trial, with `recording`, `statements`, `values` and `live` |
| `behaviour`, `verdict` | check each edit that ends the fault, and weigh it against its rivals |
| `repair` | runs all that on the engine, and has the last word: a watched run of its own |
| `wording`, `patches` | the report, and the user's files |

What must stay true: a wrong edit is worse than none. Only `patches.write` changes a file, and only
for an edit that a trial of its own has proved, and that no rival with another result comes near.
"""
