"""One report for a job of several processes, which leave files for each other and never wait.

A child that imports no framework loads only `commands` and `descent`, so keep them light.
"""
