"""Record in, findings out. Each rule is a module with its page, `<code>.md`, beside it.

A rule rests on what ran, and says nothing where the evidence allows a healthy reading.
"""
