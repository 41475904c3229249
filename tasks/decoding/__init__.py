"""What the step `decode` does before and after decoding, and the program of its sandbox."""
