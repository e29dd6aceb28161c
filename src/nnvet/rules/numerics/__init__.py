"""Rules about NaNs, infinities and divergence, for every framework.

`reasons` says why an op made a bad value, `blame` follows that back to the line that decided it,
and `remedies` writes the edit. A cause is named only if the evidence singles out one line.
"""
