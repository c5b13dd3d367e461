"""First-order methods on an augmented Lagrangian of the LP. Like the LP, they only propose weights and multipliers.

`restoration` removes the violations from an LP's weights, which on a large model costs far less than cuts.
`dual_ascent` replaces the LP where its factors would be dense. See Nocedal and Wright, "Numerical Optimization",
2nd edition, chapters 7 (L-BFGS) and 17 (augmented Lagrangians).
"""
