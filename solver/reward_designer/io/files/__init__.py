"""Readers that convert files and DataFrames to the input forms of `io.inputs`."""
