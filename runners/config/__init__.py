"""From gin files and flags to checked bindings, and back to the text of what is in effect.

`syntax` and `files` read text and need no TensorFlow. The other modules look names up.
"""
