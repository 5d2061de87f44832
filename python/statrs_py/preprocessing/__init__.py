"""Turning a table as people hold it into the matrix of numbers that a model takes."""

from statrs_py._base.peer_names import refer_to_peer
from statrs_py.preprocessing._table_encoder import TableEncoder

__all__ = ["TableEncoder"]

refer_to_peer(__name__)
