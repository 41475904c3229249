"""What the operator's rule files say, as pure functions."""
