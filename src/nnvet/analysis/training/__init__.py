"""What the training rules work out about a pass."""
