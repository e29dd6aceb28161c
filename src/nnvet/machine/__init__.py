"""What lies around a run: the host, its disks, git and GPUs, with their rules.

Nothing here starts a device or imports a framework.
"""
