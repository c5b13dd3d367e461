"""Analysis of a fixed reward: action gaps, optimal behavior, positive cycles, return loss, posterior and shaping.

The notation and the array shapes are defined in `reward_designer.mdp`.
"""
