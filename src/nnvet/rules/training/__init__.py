"""Rules about runs that finish but learn the wrong thing.

A rule reads facts and the record, never a framework, so it holds wherever those facts are sent.
`history` and `ledger` keep what several rules need to know. What is told at a `Review` must stay
true, whatever steps follow; where a fault cannot be told from intent, a rule says nothing.
"""
