"""The ways in: folders, paths and URLs."""
