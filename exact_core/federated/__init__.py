"""The learned optimizer: meta-training, federation and comparison (docs/optimizer.md)."""
