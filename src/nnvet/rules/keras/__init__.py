"""The traps of one framework."""
