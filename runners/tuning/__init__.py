"""`gimlet tune`: the `driver` trains the `trials` that a `search` of a `space` proposes."""
