"""See what a PyTorch DataLoader really puts in each batch."""
