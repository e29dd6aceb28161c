"""Replaces functions of the script's libraries safely. Knows no framework."""
