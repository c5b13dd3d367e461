"""Hashable objects as the states of explored models and of the wrapper."""

import dataclasses
import enum
import json
from typing import NamedTuple

import numpy as np
import pytest

import reward_designer as rd
from tests.support.environments import Corridor, convert_to_request


class Cell(NamedTuple):
    x: int


@dataclasses.dataclass(frozen=True)
class Position:
    x: int
    seen: frozenset = frozenset({"b", "a"})


Room = enum.Enum("Room", "A B C D E")


@pytest.mark.parametrize(
    ("make_state", "first_label"),
    [
        (lambda x: (np.int64(x), "left", None), "(0, 'left', None)"),
        (Cell, "Cell(x=0)"),
        (Position, "Position(x=0, seen={'a', 'b'})"),
        (lambda x: list(Room)[x], "Room.A"),
        (lambda x: bytes([65 + x]), "b'A'"),
    ],
)
def test_hashable_objects_are_valid_states(make_state, first_label):
    rows = [
        [make_state(x), action, make_state(max(x + step, 0)), 1] for x in range(4) for action, step in ((1, -1), (2, 1))
    ]
    mdp = {"discount": 0.9, "transitions": rows, "terminal": [make_state(4)], "start": [make_state(0)]}
    tabular_design = rd.design(mdp, {make_state(x): 2 for x in range(4)})
    explored_design = rd.design(rd.explore(Corridor(), lambda env, _: make_state(env.x), discount=0.9), "optimal")
    assert tabular_design.features[0] == first_label
    assert tabular_design.weights == pytest.approx(explored_design.weights)
    assert (
        rd.design(convert_to_request(mdp)["mdp"], {make_state(x): 2 for x in range(4)}).weights
        == tabular_design.weights
    )
    wrapped = rd.DesignedReward(
        Corridor(), json.loads(tabular_design.model_dump_json()), state=lambda env, _: make_state(env.x)
    )
    wrapped.reset()
    assert wrapped.step(2)[1] == tabular_design.reward[1]


def test_callbacks_receive_original_states_with_overridden_discount():
    mdp = rd.explore(Corridor(), lambda env, _: Cell(env.x), discount=0.9)
    design = rd.design(
        mdp, lambda cell: 2, discount=0.5, features=lambda state, _, next_state: {"gain": next_state.x - state.x}
    )
    assert (design.discount, design.weights) == (0.5, {"gain": 1})


def test_states_with_identical_labels_are_rejected():
    with pytest.raises(rd.InvalidInput, match=r"both written '\(0, 1\)'"):
        rd.load({"discount": 0.9, "transitions": [[(0, 1), 0, "(0, 1)", 1]], "terminal": ["(0, 1)"]})
