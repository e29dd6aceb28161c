STEPS = 50
RATE = 4.0  # cause
# fixed: RATE = 0.04
