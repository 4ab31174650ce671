"""The verdict's false positive rate and power, on simulations whose true edge is known."""
