"""Presentation of replies and errors: a text summary for the command, and a self-contained HTML report."""
