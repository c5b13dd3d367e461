"""Reading transition counts and step logs into a table of counts."""

import io
import json
from collections import Counter

import numpy as np
import pytest

import reward_designer as rd
from benchmarks.families import format_csv
from benchmarks.logs import sample_log
from tests.support.small_models import CASES, convert_to_json

LOG_PATH = CASES / "step_log.csv"


def test_log_converts_to_counts():
    mdp = convert_to_json(LOG_PATH, discount=0.9)["mdp"]
    assert mdp["counts"] == [[1, 1, 1, 1, 0], [1, 1, 2, 2, 0], [1, 2, 1, 1, 0], [2, 1, 1, 1, 4], [2, 2, 2, 1, 0]]
    assert convert_to_json(mdp)["mdp"] == mdp


def test_log_written_by_numpy_savetxt():
    buffer = io.BytesIO()
    np.savetxt(buffer, np.loadtxt(LOG_PATH, delimiter=",", skiprows=1), delimiter=",", header="s,a,r,sp")
    assert convert_to_json(buffer.getvalue(), discount=0.9) == convert_to_json(LOG_PATH, discount=0.9)


def test_log_formats_and_interfaces_agree(server, command, tmp_path):
    log = sample_log(rd.load("FrozenLake8x8-v1", discount=0.99), 5000, seed=0, optimal_fraction=0.7)
    step_columns = [log[name].tolist() for name in ("state", "action", "next_state", "reward")]
    converted = convert_to_json(format_csv(log), discount=0.99)
    assert {(*row[:3], row[4]): row[3] for row in converted["mdp"]["counts"]} == Counter(
        zip(*step_columns, strict=True)
    )
    assert converted["mdp"]["start"] == {"0": 1}
    assert set(converted["mdp"]["terminal"]) == set(log["next_state"][log["terminated"] > 0])

    archive = io.BytesIO()
    np.savez(archive, **log)
    done = log["terminated"] | log["truncated"]
    done_log = {name: log[name] for name in ("state", "action", "reward", "next_state")}
    done_log |= {"Done": done, "truncated": done & ~log["terminated"]}
    episode = np.cumsum(done) - done
    time_step = np.arange(len(done)) - np.searchsorted(episode, episode)
    order = np.argsort(time_step, kind="stable")
    interleaved_log = {name: column[order] for name, column in (log | {"episode": episode, "t": time_step}).items()}
    for content in archive.getvalue(), format_csv(done_log), format_csv(interleaved_log):
        assert server.post("convert?discount=0.99", content).json() == converted

    (tmp_path / "log.csv").write_bytes(format_csv(log))
    options = "--discount", 0.99, "--policy", "observed", "--features", "state_action", "--json"
    command_reply = json.loads(command("design", "log.csv", *options, cwd=tmp_path).stdout)
    http_reply = server.post("design", converted | {"policy": "observed", "features": {"on": "state_action"}}).json()
    assert command_reply | {"stats": 0} == http_reply | {"stats": 0}


def test_terminated_flags_survive_conversion():
    mdp = {"discount": 0.9, "counts": [[0, 0, 0, 3, None, True], [0, 0, 1, 1, None, False], [1, 0, 0, 2, None, False]]}
    assert convert_to_json(mdp)["mdp"]["counts"] == mdp["counts"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"counts": [[0, 0, 1, 0.5]]}, r"mdp.counts\[0\]: the count 0.5 is not a non-negative integer"),
        ({"counts": [[0, 0, 1, -1]]}, "the count -1"),
        ({"counts": [[0, 0, 1, 0]]}, "nothing to teach"),
        ({"counts": [[0, 0, 1, 1, 0, "yes"]]}, "terminated must be true or false"),
        ({"counts": [[0, 0, 1, 1]], "transitions": []}, "exactly one of"),
        ({"transitions": [[0, 0, 0, 1]]}, '"observed" needs counts'),
        (b"s,a,sp,p,count\n0,0,0,1,1", "'count' cannot be combined with probability"),
        (b"s,a,sp,p,episode\n0,0,0,1,1", "'episode' cannot be combined with probability"),
        (b"s,a,sp,truncated\n0,0,0,0\n0,0,0,maybe", "line 3: truncated must be true or false"),
        (b"s,a,sp,count\ndry,0,wet,1\nwet,0,Dry,1", "line 3: the next_state 'Dry' is nearly the same as 'dry'"),
        (b"s,a,sp\n0,go,0\n0,go.,0", r"line 3: the action 'go\.' is nearly the same"),
        (b"s,a,sp,done\n0,0,NaN,1\n0,0,NaN,0", "line 3: the next_state 'NaN' is a missing value"),
        (b"s,a,r\n0,0,0", "no column for next_state"),
    ],
)
def test_invalid_counts_and_logs(source, message):
    with pytest.raises(rd.InvalidInput, match=message):
        rd.design(source, "observed", discount=0.9)
