"""The probes. Each subclass of `Probe` in this folder runs; it needs no registering."""
