"""What the catalogue keeps for relaying: links, what they missed, and statistics."""
