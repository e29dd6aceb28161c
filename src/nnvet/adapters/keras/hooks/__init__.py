"""Where nnvet gets between the script and the framework. Hooks pass on what they see."""
