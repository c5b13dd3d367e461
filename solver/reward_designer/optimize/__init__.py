"""The semi-infinite LP for a reward's weights, and the search for its lowest feasible discount.

    maximize    δ
    subject to  m_i(w, x) ≥ δ    for every strict constraint i, and every discount x in [low, high]
                m_i(w, x) ≥ 0    for every other constraint
                lower ≤ w ≤ upper

It is solved by constraint generation (Hettich and Kortanek, "Semi-infinite programming", SIAM Review 35, 1993). No
solver is trusted: weights count only with a gap certificate, and infeasibility only with a certificate from duality.

The modules here know only the `ConstraintSource` protocol. `tabular` adds what exploits the structure of an MDP.

    bisection, gap, distance   minimize `low`, maximize δ, minimize the distance to given weights
    cutting_planes             the loop that they share
    relaxation                 a finite LP: `constraint_set` builds a `program`, and `solvers` passes it to cvxpy
    duality                    dual bounds, and the infeasibility certificate
"""
