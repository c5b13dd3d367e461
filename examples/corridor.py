"""Compare Q-learning under five rewards, in a corridor of 40 cells with the goal at one end.

Run it with: uv run python examples/corridor.py [REPORT.html]
"""

import json
import sys
from pathlib import Path

import reward_designer as rd

request = json.loads(Path(__file__).with_suffix(".json").read_text())
# The file's reward is the goal reward plus 0.1 for each step right.
naive_bonus = [[*row[:3], row[4]] for row in request["mdp"]["transitions"]]
for row in request["mdp"]["transitions"]:
    row[4] = float(row[2] == 39)  # keep only the goal reward as the model's own

rewards = {
    "sparse": "own",
    "naive bonus": naive_bonus,
    "potential shaping": rd.shape(**request, potential=[0.1 * cell for cell in range(40)]),
    "designed": rd.design(**request, features={"on": "next_state"}),
    "tuned": rd.tune(**request),
}
learner = {"alpha": 0.5, "episode_limit": 150, "steps": 60_000}
simulation = rd.simulate(**request, rewards=rewards, learner=learner)

print(f"{'reward':20}{'wrong in':>10}{'regret':>10}{'greedy return':>15}   (the best is {0.99**38:.3f})")
for name, curve in simulation.curves.items():
    wrong_states = [wrong.state for wrong in rd.audit(**request, reward=rewards[name]).wrong_states]
    print(f"{name:20}{wrong_states or '-'!s:>10}{curve.regret.mean:10.3f}{curve.greedy_return.last.mean:15.3f}")
if sys.argv[1:]:
    Path(sys.argv[1]).write_text(rd.to_html(simulation), encoding="utf-8")
