"""Finds faults that give no symptom, by experiment on the script's own model and batches.

| part | job |
|---|---|
| `base` | what a probe is, and what it is given |
| `rules` | one file for each probe: a change, and a relation that must hold |
| `batches` | the inputs, targets and losses of the script's batches, which probes share |
| `origins`, `recorder`, `rows` | follow a batch back to the lines of data code that made it |
| `arrays` | the probes of the data, as an assertion |
| `probing` | in the script's process: tells the probes what runs, and asks them to conclude |
| `command` | runs the script, cuts a long one short, and makes the report |
| `batches`, `origins` | what the model is given, and the lines of data code that made it |

What must stay true: intent comes from what ran, and a probe that sees none is "not checked"; code
runs again only on the engine; an effect counts only above the noise of an unchanged run.
"""
