"""The one way to call a user's density: scalar, batched or compiled."""

import ctypes
from _ctypes import CFuncPtr
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import LowLevelCallable

from statrs_py._inputs.parameters import check_flag
from statrs_py._statrs import density as _core
from statrs_py._types import Floats


class Density:
    """A user's real function of a point, whichever way it is written.

    Parameters
    ----------
    function : callable
        A Python function, or a compiled one: a numba ``cfunc``, a ctypes function pointer or a
        ``scipy.LowLevelCallable``. A compiled one runs on all cores, and has the signature
        ``double f(int n, double *x, void *data)`` or, in one dimension,
        ``double f(double x, void *data)``; ``data`` may be left out.
    vectorized : bool
        Whether a Python function takes a batch of points rather than one.
    args : tuple
        Further arguments of a Python function. For a compiled one, at most one array, whose
        address it gets as ``data``.
    name : str
        The argument that the function came in, for messages.
    gradient : bool
        Whether a Python function returns (value, gradient), and a compiled one has
        ``double *gradient`` after ``x``. Only the core calls such a density.
    """

    def __init__(
        self,
        function: Any,
        *,
        vectorized: bool,
        args: tuple[Any, ...] = (),
        name: str = "log_density",
        gradient: bool = False,
    ) -> None:
        if not isinstance(args, tuple | list):
            raise TypeError(f"args must be a tuple such as (data,), got a {type(args).__name__}")
        self.function, self.args, self.name, self.gradient = function, tuple(args), name, gradient
        self.vectorized = check_flag("vectorized", vectorized)
        self.callback = self._make_callback()

    def __call__(self, points: ArrayLike) -> Floats:
        """The value at each of ``points``, unjudged. With shape (n,), a point is a float."""
        return self.callback.evaluate(points)

    @property
    def is_compiled(self) -> bool:
        return isinstance(_unwrap_numba(self.function), LowLevelCallable | CFuncPtr)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "callback"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.callback = self._make_callback()

    def _make_callback(self) -> "_core.Callback":
        if self.is_compiled:
            return self._compiled_callback()
        if not callable(self.function):
            raise TypeError(f"{self.name} must be a function, got {self.function!r}")
        return _core.Callback.interpreted(
            self.function, self.args, self.vectorized, self.name, self.gradient
        )

    def _compiled_callback(self) -> "_core.Callback":
        pointer = _unwrap_numba(self.function)
        if isinstance(pointer, CFuncPtr) and pointer.argtypes is None:
            raise TypeError(f"set the argtypes and restype of {self.name}: they are its signature")
        data = self._data_array(pointer) if self.args else None
        address = None if data is None else ctypes.c_void_p(data.ctypes.data)
        low_level = LowLevelCallable(pointer, address, _signature(pointer))
        # A LowLevelCallable is a tuple that starts with its capsule, but refuses to be indexed.
        capsule: object = tuple.__getitem__(low_level, 0)
        owner = (self.function, low_level, data)
        return _core.Callback.compiled(capsule, owner, self.name, self.gradient)

    def _data_array(self, pointer: Any) -> np.ndarray:
        if getattr(pointer, "user_data", None) is not None:
            raise TypeError(f"{self.name} has its own user_data, so args must be empty")
        data = self.args[0]
        if len(self.args) > 1 or not isinstance(data, np.ndarray) or data.dtype.hasobject:
            raise TypeError(
                f"for a compiled {self.name}, args must hold one NumPy array of numbers, whose "
                "address it gets as `void *data`"
            )
        return np.require(data, data.dtype.newbyteorder("="), requirements=["C", "A"])


def _signature(pointer: Any) -> str:
    """In C. Where ``int`` and ``long`` are of one size, as on Windows, ctypes calls both long."""
    low_level = LowLevelCallable(pointer)
    source, signature = low_level, low_level.signature
    while isinstance(source, LowLevelCallable):
        source = source.function
    first = (getattr(source, "argtypes", None) or [ctypes.c_long])[0]
    is_int = ctypes.sizeof(first) == ctypes.sizeof(ctypes.c_int)
    return signature.replace("(long,", "(int,") if is_int else signature


def _unwrap_numba(function: Any) -> Any:
    """The ctypes pointer of a numba ``cfunc``, known by its traits so as not to import numba."""
    return function.ctypes if hasattr(function, "native_name") else function
