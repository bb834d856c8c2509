"""The script that version_1.lens is a recording of: loaderlens record --previews -o version_1.lens -- python version_1.py"""

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Subset


def pad(samples):
    tokens, labels = zip(*samples)
    return pad_sequence(tokens, batch_first=True), list(labels)


data = [(torch.arange(1, 2 + index % 4) * (index + 1), "ab"[index % 2]) for index in range(10)]
order = [5, 0, 3, 6, 1, 4, 2]
train_loader = DataLoader(Subset(data, range(3, 10)), 3, sampler=order, drop_last=True, collate_fn=pad)
next(iter(train_loader))
list(train_loader)
