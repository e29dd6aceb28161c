"""Rules over the machine itself. `nnvet env` calls them directly."""
