"""Where the script's calls reach nnvet: functions, modules, their construction, and the loop.

A hook leaves the tracer as muted as it found it, and does nothing while a device graph is captured.
The gates and `noted` methods run for every call of a fast step, so each line of them costs.
"""
