"""A sample is the same sample, whichever types the others in its batch have."""

import pytest

from loaderlens.checks.review import review

SOURCE = """
def cast(samples):
    return torch.stack([torch.as_tensor(x, dtype=torch.float32) for x, _ in samples])

def pad(samples):
    return torch.nn.utils.rnn.pad_sequence([x.long() for x, _ in samples], batch_first=True)

class Rows(Dataset):
    def __len__(self):
        return 200

    def __getitem__(self, i):
        x, is_odd = torch.arange(1.0, 7) + i, i % 17 == 0
        if {noisy}:
            x = x + torch.randint(100, (6,))
        return {sample}

val_loader = DataLoader(Rows(), 8, shuffle=True, collate_fn={collate})
"""
CASES = {
    "stacked tensors": ("x.double() if is_odd else x, 0", None),
    "stacked numbers": ("x, 0.5 if is_odd else 1", None),
    "vectors": ("x.double() if is_odd else x, 0", "cast"),
    "tables": ("(x.double() if is_odd else x).reshape(2, 3), 0", "cast"),
    "arrays": ("x.numpy().astype('f8' if is_odd else 'f4'), 0", "cast"),
    "lists": ("(x if is_odd else x.long()).tolist(), 0", "cast"),
    "numbers": ("x, 0.5 if is_odd else 1", "cast"),
    "single values": ("x, torch.tensor(0.5 if is_odd else 1)", "cast"),
    "an empty list among tokens": ("torch.tensor([]) if is_odd else x.long()[: 2 + i % 5], 0", "pad"),
    "padded": ("x.to(torch.int64 if is_odd else torch.int32)[: 2 + i % 5], 0", "pad"),
}


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_only_samples_that_change_are_called_augmented(run, user_file, case, noisy):
    sample, collate = CASES[case]
    found = review(run(user_file(SOURCE.format(sample=sample, collate=collate, noisy=noisy))))
    assert ("eval-augmented" in [finding.code for finding in found.findings]) == noisy
    assert ("eval-augmented" in [remark.code for remark in found.passed]) != noisy
