"""Experiments on one forward pass: run it with a change that must not matter, and see if it does.

| part | job |
|---|---|
| `forward` | a pass that can run on other inputs, and a few rows of its batch |
| `choice` | finds the script's passes, also inside its compiled steps |
| `walks` | from two traces, the first op at which what must stay equal does not |
| `order`, `pads`, `steps` | recognise a causal model, padding, and a state that is carried |
| `verdicts` | what the probes' findings share; `assertions` gives the probes to Python |

What must stay true: a pass runs as in evaluation, so that dropout and batch statistics are no
findings; the walks go by the numbers, and need not know how an op arranges its axes.
"""
