"""What a run delivered. Nothing here imports torch."""
