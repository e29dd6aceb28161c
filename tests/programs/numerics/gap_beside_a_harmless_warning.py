"""The table has a gap. The log of an empty bin, which is only printed, warns elsewhere.

expect: non-finite-value
mentions: already NaN
"""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
print(np.log(np.array([4.0, 0.0, 1.0])))
rows = np.array([[0.1, 0.4], [np.nan, 0.9], [0.7, 0.2]], "float32")
table = torch.from_numpy(rows)  # cause
# fixed: table = torch.from_numpy(np.nan_to_num(rows))
model = nn.Linear(1, 1)
nn.functional.mse_loss(model(table[:, :1]), table[:, 1:]).backward()
