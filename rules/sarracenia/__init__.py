"""What a subscription to Sarracenia takes, from rainshed.toml or from sr3's own files."""
