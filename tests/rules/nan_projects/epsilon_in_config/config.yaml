width: 4
norm_eps: 0.0  # cause
# fixed: norm_eps: 1.0e-6
