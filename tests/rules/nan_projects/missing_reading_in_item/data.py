import numpy as np
import torch


class Readings(torch.utils.data.Dataset):
    def __init__(self):
        self.table = np.random.default_rng(0).uniform(1, 2, (120, 4)).astype("float32")
        self.table[101, 2] = -1  # stands for a missing reading

    def __len__(self):
        return len(self.table)

    def __getitem__(self, number):
        logs = np.log(self.table[number])  # cause
        # fixed: logs = np.log(self.table[number].clip(1))
        return {"x": logs[:3], "y": logs[3:]}
