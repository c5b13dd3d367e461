"""Validation of user input in every supported form, and its conversion to the `mdp` package's types."""
