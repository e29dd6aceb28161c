"""The checklist of `nnvet preflight`. Each judge returns its line, with any findings."""
