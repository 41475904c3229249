"""The same jobs, done the usual way without Rainshed."""
