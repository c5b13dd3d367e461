"""Simulation of tabular learners, and the search for rewards that minimize their regret.

The notation and the array shapes are defined in `reward_designer.mdp`.
"""
