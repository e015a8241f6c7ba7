"""What every other package needs: errors, safe files and locks, randomness, progress bars."""
