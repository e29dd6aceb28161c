"""What is measured of a training loop, and sent to the rules as events.

A sensor changes nothing that the script can see, and leaves the verdict to a rule. None is told of
the passes and updates of a step on the fast path.
"""
