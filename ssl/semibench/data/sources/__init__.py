"""Downloading, reading and decoding: catalogue datasets, and users' folders, tables and arrays."""
