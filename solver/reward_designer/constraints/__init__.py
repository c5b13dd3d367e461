"""The constraints on a reward's weights, and their verification over an interval of discounts.

A reward is a weight vector w over features. Each constraint i has a margin m_i(w, x), which is linear in w and smooth
in the discount x. The action gap δ is the smallest margin of a strict constraint; the others only have to reach 0.

    source        the `ConstraintSource` protocol, which is all that the optimizer needs
    tabular       the margins of a reference policy in a tabular MDP
    verification  lower bounds on δ over an interval, and the gap certificate
    bernstein     bounds on polynomials
"""
