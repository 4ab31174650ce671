"""The zip that users submit."""
