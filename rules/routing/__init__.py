"""The pattern-action table: three kinds of file, and the one model that they load into."""
