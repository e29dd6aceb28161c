"""What the resume probe compares: the state and the steps of a run, around a save and a load."""
