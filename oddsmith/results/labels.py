"""Display labels for the strings that saved runs store as keys. The keys never change."""

_LABELS = {
    # Challenges
    "hindsight": "selection bias",
    "stray prints": "outlier trades",
    "decided prices": "near-resolved prices",
    "unsettled marks": "stale marks",
    "scheduled ends": "end date leakage",
    "too good to be true": "implausible performance",
    # Order statuses
    "cut": "partially filled",
    "too small": "below the minimum size",
    # Cost attribution
    "at the price obtainable": "at the next bar's price",
}


def get_label(key: str) -> str:
    """Return the label of a challenge, an order status, a cost step or a funnel stage.

    Examples:
        >>> get_label("cut"), get_label("filled")
        ('partially filled', 'filled')
    """
    return _LABELS.get(key, key)
