"""What every stage needs: errors, settings, storage, paths, hub access, worker processes and logging. Private."""
