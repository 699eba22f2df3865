"""What every stage needs: errors, paths, storage, settings, hub access, workers, progress and devices. Private."""
