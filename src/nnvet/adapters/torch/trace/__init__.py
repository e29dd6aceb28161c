"""What ran: the tracer and its levels, the record's ops, and the tape that a replay runs.

Nothing here reads a clock or judges the script, and only `Tracer` sets the level.
"""
