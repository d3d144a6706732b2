"""How to act and learn.

The names in `__init__.pyi` load on first use, so that a command may do without TensorFlow.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
