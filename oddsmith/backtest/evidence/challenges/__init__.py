"""Doubts that the data leaves, each as a harsher assumption about the same decisions."""
