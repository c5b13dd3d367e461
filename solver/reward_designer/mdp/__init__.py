"""Finite Markov decision processes with linear rewards, and their dynamic programming.

Model
    An MDP (`model.Mdp`) has S states, L state-action pairs and T transitions with positive probability. Taking action
    a in state s leads to s' with probability p(s' | s, a), and the episode then terminates with probability
    τ(s, a, s'). A terminal state has no actions. The discount is γ in [0, 1). Arrays are indexed by pair rather than
    by (s, a), so the action set may depend on the state.

Reward
    The reward is linear in K features (`features.Features`): r(s, a) = φ(s, a)ᵀ w, or r = Φ w, for weights w.

Values
    A deterministic policy π selects one pair in each state. With P_π and r_π the selected rows of P and r,

        V = r_π + γ P_π V = (I - γ P_π)⁻¹ r_π        (Bellman equation; `linear_systems`)
        Q = r + γ P V
        V*(s) = max_a Q*(s, a)                       (Bellman optimality equation; `policy_iteration`)

    So V = D w, where D = (I - γ P_π)⁻¹ Φ_π holds the feature expectations.

Margins
    The margin of a pair is V(s) - Q(s, a), its negative advantage. It is linear in w and rational in γ. The target
    (`target.Target`) divides the pairs into allowed and forbidden. A reward is correct with action gap δ > 0 if,
    under its optimal values, every forbidden pair of a reachable state has a margin of at least δ.

Reduction
    `reduction.DesignProblem` removes the duplicate actions and the states that no margin depends on, and represents
    termination by states without successors. The result (`dynamics.ReducedDynamics`) has n reduced states and m
    reduced pairs. Docstrings in all packages give shapes in these symbols:

        P       (m, n)   transition matrix: sparse, substochastic
        Φ       (m, K)   feature matrix: sparse
        w       (K,)     weights
        r, Q    (m,)     expected rewards and Q-values
        π       (n,)     the reduced pair that each reduced state selects
        V       (n,)     state values
        D       (n, K)   feature expectations

References:
    M. L. Puterman, Markov Decision Processes, Wiley, 1994, chapter 6.
    H. Sowerby, Z. Zhou and M. L. Littman, "Designing Rewards for Fast Learning", arXiv:2205.15400, 2022.
"""
