from statrs_py._types import Array, Floats
from statrs_py.kernels import StringKernel

def string_gram(kernel: StringKernel, rows: Array, columns: Array | None) -> Floats: ...
