"""The library functions that read a model or a request from files, environments, DataFrames and arrays."""

from reward_designer.api.reading.arrays import from_arrays, from_pairs
from reward_designer.api.reading.conversion import convert
from reward_designer.api.reading.requests import build_request, load_request
from reward_designer.api.reading.sources import load

__all__ = ["build_request", "convert", "from_arrays", "from_pairs", "load", "load_request"]
