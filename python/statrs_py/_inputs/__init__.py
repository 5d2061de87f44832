"""Checks and conversions of what users pass: parameters, arrays, frames, labels and weights."""
