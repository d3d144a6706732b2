"""From scores to effects and verdicts: pure functions, with no files and no words.

`effects` gives every verdict, on scores that a `yardstick` has put on the games' `scales`.
`estimates` only describe.
"""
