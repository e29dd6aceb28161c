data:
  batch_size: 2
  max_len: 8  # cause
  # fixed: max_len: 16
optim:
  lr: 0.01
