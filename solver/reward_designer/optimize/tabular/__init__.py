"""The parts of the optimizer that exploit the structure of a tabular MDP.

design             `solve_design`: from a reduced problem and its options to a result
context            the choice of solver options by the model's size, and the Bellman blocks
reference_search   the search over reference policies, where a state allows several actions
large_models       bisection strategies that avoid cuts, with the `first_order` methods
targets            the targets that `max_return_lost` admits
correction         a few states whose constraints, once removed, make a problem feasible
"""
