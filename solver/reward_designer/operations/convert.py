"""`convert`: serialize an MDP as a JSON request that a client in any language can post."""

from typing import Any

import numpy as np

from reward_designer.arrays import Mask, build_mask
from reward_designer.mdp.features import Features
from reward_designer.mdp.labels import Label, Labels
from reward_designer.mdp.model import Mdp, TransitionCounts
from reward_designer.mdp.target import Target
from reward_designer.schema.replies import Converted


def convert(mdp: Mdp, features: Features | None = None) -> Converted:
    """Serialize `mdp` and its optional transition `features`. Labels that a reader can infer are omitted."""
    document: dict[str, Any] = {"discount": mdp.discount}
    is_in_transitions = ~mdp.terminal | build_mask(mdp.next_state, len(mdp.states))
    if mdp.states != tuple(range(len(mdp.states))) or not is_in_transitions.all():
        document["states"] = list(mdp.states)
    if mdp.actions != Labels.from_values(mdp.actions.select(mdp.pair_action)):
        document["actions"] = list(mdp.actions)
    is_terminal = mdp.terminal if mdp.counts is None else mdp.terminal & ~mdp.counts.is_untried
    document["terminal"] = mdp.states.select(np.flatnonzero(is_terminal))
    if mdp.start is not None:
        document["start"] = _serialize_state_values(mdp.states, mdp.start, mdp.start > 0)
    if mdp.coordinates is not None:
        has_coordinates = ~np.isnan(mdp.coordinates[:, 0])
        document["coordinates"] = _serialize_state_values(mdp.states, mdp.coordinates, has_coordinates)
    if mdp.counts is not None:
        document["counts"] = _serialize_counts(mdp, mdp.counts)
    elif (mdp.termination_probability == mdp.terminal[mdp.next_state]).all():
        document["transitions"] = _serialize_transitions(mdp)
    else:  # an episode can terminate in a non-terminal state, which needs a `terminated` flag per outcome
        document["gymnasium"] = _serialize_gymnasium_table(mdp)
    return Converted(
        mdp=document,
        policy=None if mdp.reward is None else "optimal",
        features=_serialize_features(features) if features else None,
    )


def list_allowed_actions(target: Target) -> list[list[Label] | None]:
    """Return each state's allowed actions in order of preference, or None if the policy does not specify any."""
    mdp = target.mdp
    is_specified = mdp.find_states_with(target.preference != 1)
    allowed_pairs = np.argsort(-target.preference, kind="stable")[: np.count_nonzero(target.preference)]
    actions: list[list[Label]] = [[] for _ in mdp.states]
    for pair in allowed_pairs.tolist():
        actions[mdp.pair_state[pair]].append(mdp.actions[mdp.pair_action[pair]])
    return [allowed if specified else None for allowed, specified in zip(actions, is_specified.tolist(), strict=True)]


def _serialize_transitions(mdp: Mdp) -> list[tuple[Any, ...]]:
    """Return rows (state, action, next_state, probability[, reward])."""
    columns: list[list[Any]] = [*mdp.get_transition_labels(), mdp.probability.tolist()]
    if mdp.reward is not None:
        columns.append(mdp.reward.tolist())
    return list(zip(*columns, strict=True))


def _serialize_counts(mdp: Mdp, counts: TransitionCounts) -> list[tuple[Any, ...]]:
    """Return rows (state, action, next_state, count[, reward[, terminated]])."""
    columns: list[list[Any]] = [*mdp.get_transition_labels(counts.transition), list(map(int, counts.count))]
    next_state = mdp.next_state[counts.transition]
    terminated = (counts.terminated > 0) & ~counts.is_untried[next_state]
    needs_flags = (terminated != mdp.terminal[next_state]).any()
    if counts.reward is not None:
        columns.append(counts.reward.tolist())
    elif needs_flags:
        columns.append([None] * len(counts.count))
    if needs_flags:
        columns.append(terminated.tolist())
    return list(zip(*columns, strict=True))


def _serialize_features(features: Features) -> dict[str, Any]:
    """Return transition features as sparse entries (state, action, next_state, name, value)."""
    matrix = features.matrix.tocoo()
    names = [features.names[column] for column in matrix.col]
    entries = zip(*features.mdp.get_transition_labels(matrix.row), names, matrix.data.tolist(), strict=True)
    return {"on": features.on, "names": features.names, "entries": list(entries)}


def _serialize_state_values(states: Labels, values: np.ndarray, is_included: Mask) -> dict[str, Any]:
    """Return the rows of `values` that `is_included` (S,) selects, as a dict by state label."""
    keys = map(str, states.select(np.flatnonzero(is_included)))
    return dict(zip(keys, values[is_included].tolist(), strict=True))


def _serialize_gymnasium_table(mdp: Mdp) -> dict[str, dict[str, list[Any]]]:
    """Return `table[state][action]`: a list of outcomes [probability, next_state, reward, terminated]."""
    table: dict[str, dict[str, list[Any]]] = {}
    rows = mdp.build_rows(np.zeros(len(mdp.pair)) if mdp.reward is None else mdp.reward)
    transitions = zip(rows, mdp.probability.tolist(), mdp.termination_probability.tolist(), strict=True)
    for (state, action, next_state, reward), probability, termination_probability in transitions:
        outcomes = table.setdefault(str(state), {}).setdefault(str(action), [])
        if termination_probability != 1:
            outcomes.append([probability * (1 - termination_probability), next_state, reward, False])
        if termination_probability != 0:
            outcomes.append([probability * termination_probability, next_state, reward, True])
    return table
