"""Finds faults that give no symptom, by experiment on the script's own model and batches.

| part | job |
|---|---|
| `base` | what a probe is, and what it is given |
| `rules` | one file for each probe: a change, and a relation that must hold |
| `probing` | in the script's process: tells the probes what runs, and asks them to conclude |
| `command` | runs the script, cuts a long one short, and makes the report |

What must stay true: intent comes from what ran, and a probe that sees none is "not checked"; code
runs again only on the engine; an effect counts only above the noise of an unchanged run.
"""
