training:
  max_steps: 50
  learning_rate: 8.0  # cause
  # fixed: learning_rate: 0.01
