"""Settings and presets, the data loader, optimisers, the training loop and checkpoints. Private."""
