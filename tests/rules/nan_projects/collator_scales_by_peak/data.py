import torch


class Clips(torch.utils.data.Dataset):
    def __len__(self):
        return 160

    def __getitem__(self, number):
        return torch.arange(1.0, 7.0).roll(number) * (number != 150)


def collate(clips):
    batch = torch.stack(clips)
    batch = batch / batch.amax(1, keepdim=True)  # cause
    # fixed: batch = batch / batch.amax(1, keepdim=True).clamp(min=1e-6)
    return batch[:, :5], batch[:, 5:]
