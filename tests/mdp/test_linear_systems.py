"""The methods that solve (I - γP) v = r, and the choice among them."""

import numpy as np
import pytest

import reward_designer as rd
from benchmarks import families
from reward_designer.mdp import linear_systems
from reward_designer.mdp.dynamics import ReducedDynamics
from reward_designer.optimize.tabular.strategy import PARTIAL_FILL_IN_RATIO
from tests.support.assertions import (
    assert_minimal_discount,
)
from tests.support.optimizer import needs_positive_discount
from tests.support.random_tasks import draw_task, get_seeds

METHODS = "inverse", "factors", "iteration"


def build_dynamics(request):
    return ReducedDynamics.from_mdp(rd.load(request["mdp"]))


@pytest.mark.parametrize("method", METHODS)
def test_batch_solver_and_its_transpose(method):
    rng = np.random.default_rng(0)
    discounts = np.array([0.1, 0.6, 0.95])
    matrix = build_dynamics(families.build_random_graph(80)).transition_matrix[::4]
    inverses = np.linalg.inv(np.eye(80) - discounts[:, None, None] * matrix.toarray())
    solver = linear_systems.MarkovChain(matrix, method).build_batch_solver(discounts)
    rewards = rng.random(80)
    multipliers = rng.random((80, 3))
    assert solver.solve(rewards) == pytest.approx((inverses @ rewards).T, abs=1e-4)
    adjoint_product = solver.solve_transposed(multipliers) @ rewards
    assert np.vdot(solver.solve(rewards), multipliers) == pytest.approx(adjoint_product, rel=1e-12)


@pytest.mark.parametrize("seed", get_seeds(4))
@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_the_lowest_discount(monkeypatch, method, seed):
    monkeypatch.setattr(linear_systems, "choose_method", lambda *_: method)
    request, oracle = draw_task(seed, needs_positive_discount, on="state", state_limit=10)
    design = rd.design(**request)
    assert_minimal_discount(design, oracle)
    assert design.minimal
    assert linear_systems.MarkovChain(design.subject.task.mdp.continuation_matrix[:3, :3]).method == method


def test_separator_ratio_ignores_a_hub():
    requests = families.build_hub(1000), families.build_cube(14), families.build_random_graph(1000)
    hub, cube, random_graph = (build_dynamics(request).compute_separator_ratio() for request in requests)
    assert hub < PARTIAL_FILL_IN_RATIO < cube < linear_systems.MAX_SPARSE_SEPARATOR_RATIO < random_graph
