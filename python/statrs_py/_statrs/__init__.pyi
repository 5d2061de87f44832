from . import runtime as runtime

__version__: str
