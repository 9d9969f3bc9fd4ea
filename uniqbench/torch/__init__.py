"""`tuned` inside PyTorch programs."""
