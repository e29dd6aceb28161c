"""Rules over a data file's summary. `nnvet data` calls them directly."""
