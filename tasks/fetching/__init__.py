"""What the step `fetch` needs for files in repositories, and for a run that is given URLs."""
