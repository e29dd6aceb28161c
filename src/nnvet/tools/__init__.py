"""The commands that run the user's code again, each with its own rules and pages.

They do so only through the engine.
"""
