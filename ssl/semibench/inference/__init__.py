"""Trained models, whether from `compare` or from a study's run: loading them, and predicting."""
