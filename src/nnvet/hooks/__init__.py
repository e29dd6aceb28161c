"""Replaces functions of the script's libraries safely. Knows no framework.

No failure of a hook may reach the script, and a replacement must pass for its original.
"""
