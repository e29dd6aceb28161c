steps: 60
optim:
  momentum: 0.5
  lr: 3.0  # cause
  # fixed: lr: 0.03
