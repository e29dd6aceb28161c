"""From running frames to the user's source: whose code it is, and what a span says.

Source is only read here. An edit is data, which `tools/fix` alone writes.
"""
