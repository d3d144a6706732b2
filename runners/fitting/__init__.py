"""`runners.fit`: a run from Python, with code that is in no module."""
