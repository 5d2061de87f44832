"""What every scikit-learn style estimator is, and how a failed fit leaves it."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sklearn.base import BaseEstimator

from statrs_py._base.state import Persistent

Method = TypeVar("Method", bound=Callable[..., Any])


class Estimator(Persistent, BaseEstimator):
    """The base of every estimator: scikit-learn's protocol, with our versioned state."""


def atomic(method: Method) -> Method:
    """Restores the object's attributes if the method raises or is interrupted.

    The method must rebind attributes, never change their arrays in place.
    """

    @functools.wraps(method)
    def restoring(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = self.__dict__.copy()
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, restoring)
