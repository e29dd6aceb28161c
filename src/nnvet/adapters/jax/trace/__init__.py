"""The state of the watch, and the translation of the framework's calls into the record."""
