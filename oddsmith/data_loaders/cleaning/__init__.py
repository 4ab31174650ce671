"""Convert a source's tables to one clean, point-in-time price series per market."""
