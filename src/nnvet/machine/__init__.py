"""Readers of what lies around a run: data files, the machine, git, GPUs."""
