"""What is measured of a training loop, and sent to the rules as events."""
