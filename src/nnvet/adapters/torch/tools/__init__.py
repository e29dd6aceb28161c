"""What the commands other than `run` ask of the framework."""
