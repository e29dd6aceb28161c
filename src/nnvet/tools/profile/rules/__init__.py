"""What a profile says about the speed of a step."""
