"""What the user's code calls for itself: set-up, paths, checkpoints.

This is public interface, and its files must open in every later release.
"""
