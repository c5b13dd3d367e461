"""MATLAB files: dropped axes, index bases and damage."""

import contextlib
import struct
import zlib

import numpy as np
import pytest
from scipy import sparse

import reward_designer as rd
from tests.support.file_builders import (
    assert_refused_everywhere,
    build_cell_array,
    build_mat,
    build_npz,
    convert_file,
    read_transitions,
)

SWAP = np.array([[0.0, 1], [1, 0]])
SWAP_ROWS = [[0, 0, 1, 1], [1, 0, 0, 1]]
PAIRS = {"P": [[1, 0], [0, 1], [0, 1]], "R": [1, 2, 3]}
HEADER_BYTES = 128


def compress_variable(content):
    """Compress a file's only variable, so that damage inside it has a valid checksum."""
    data = zlib.compress(content[HEADER_BYTES:])
    return content[:HEADER_BYTES] + struct.pack("<II", 15, len(data)) + data


@pytest.mark.parametrize(
    ("arrays", "options"),
    [
        ({"P": SWAP[:, :, None]}, {"layout": "SSA"}),
        ({"P": SWAP[:, :, None]}, {}),
        ({"P": SWAP}, {"layout": "SSA"}),  # as MATLAB itself saves 2×2×1
        ({"P": SWAP, "layout": "SSA"}, {}),
        ({"P": sparse.csc_array(SWAP)}, {"layout": "SSA"}),
        ({"P": SWAP[:, None, :]}, {}),
        ({"P": SWAP[None]}, {}),
        ({"P": build_cell_array(SWAP)}, {}),
        ({"mdp": {"P": SWAP[:, :, None]}}, {}),
        ({"successors": [[2], [1]]}, {}),
    ],
)
@pytest.mark.parametrize("rewards", [None, [3, 4], [[3], [4]], build_cell_array([[3], [4]])])
def test_single_action(arrays, options, rewards):
    variables = arrays.get("mdp", arrays) | ({} if rewards is None else {"R": rewards})
    content = build_mat(**({"mdp": variables} if "mdp" in arrays else variables))
    expected = SWAP_ROWS if rewards is None else [[*row, 3 + row[0]] for row in SWAP_ROWS]
    assert read_transitions(content, **options) == expected


def test_single_action_with_rewards_by_transition():
    content = build_mat(P=SWAP, R=[[0, 3], [4, 0]])
    assert read_transitions(content, layout="SSA") == [[0, 0, 1, 1, 3], [1, 0, 0, 1, 4]]


def test_single_action_in_command_and_service(command, server, tmp_path):
    path = tmp_path / "model.mat"
    path.write_bytes(build_mat(P=SWAP[:, :, None]))
    response = server.post("convert?discount=0.9&layout=SSA", path.read_bytes())
    assert response.json()["mdp"]["transitions"] == SWAP_ROWS
    process = command("convert", path, "--discount", 0.9, "--layout", "SSA")
    assert read_transitions(process.stdout.encode()) == SWAP_ROWS


@pytest.mark.parametrize("build_file", [build_mat, build_npz])
def test_stochastic_matrix_is_not_read_as_successors(build_file):
    with pytest.raises(rd.InvalidInput, match=r'name it successors; .* layout "SSA"'):
        convert_file(build_file(P=SWAP))


@pytest.mark.parametrize("key", ["R", "costs"])
def test_cell_array_of_reward_vectors_is_by_action(key):
    sign = 1 if key == "R" else -1
    rewards = build_cell_array(sign * np.array([[1], [2]]), sign * np.array([[3], [4]]))
    rows = read_transitions(build_mat(P=build_cell_array(SWAP, SWAP), **{key: rewards}))
    assert [row[4] for row in rows] == [1, 3, 2, 4]


def test_text_columns():
    content = build_mat(
        state=["dry", "moist"],
        action=build_cell_array("go", "go"),
        next_state=build_cell_array("moist", "dry"),
        P=[1, 1],
    )
    assert read_transitions(content) == [["dry", "go", "moist", 1], ["moist", "go", "dry", 1]]


def test_termination_marker_does_not_determine_index_base(command, server, tmp_path):
    content = build_mat(successors=[[2, -1], [1, -1], [1, 2]], rewards=np.ones((3, 2)))
    assert_refused_everywhere(content, "successors could count the states from 1 or from 0", command, server, tmp_path)


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"successors": [[2, -1], [1, -1], [1, 2]], "index_base": 1}, [1, "end", 0, "end", 0, 1]),
        ({"successors": [[2, -1], [1, -1], [1, 2]], "index_base": 0}, [2, "end", 1, "end", 1, 2]),
        ({"successors": [[2, -1], [1, -1], [1, 2]], "start": 3}, [1, "end", 0, "end", 0, 1]),
        ({"successors": [[2, -1], [1, -1]]}, [1, "end", 0, "end"]),
        ({"successors": np.array([[2, 0], [1, 0]], np.uint8)}, [1, "end", 0, "end"]),
        ({"successors": [[1, -1], [0, -1]]}, [1, "end", 0, "end"]),
    ],
)
def test_index_base_of_successors(arrays, expected):
    assert [row[2] for row in read_transitions(build_mat(**arrays))] == expected


def test_index_base_applies_to_terminal_and_start():
    mdp = convert_file(build_mat(successors=[[2], [3], [3]], terminal=2, start=1))["mdp"]
    assert (mdp["terminal"], mdp["start"]) == ([1], {"0": 1})


def test_index_base_in_npz():
    assert read_transitions(build_npz(successors=[[2], [1]], index_base=1)) == SWAP_ROWS


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"successors": [[2, 0], [1, 0], [1, 2]]}, "could count the states from 1 or from 0; add .* index_base"),
        ({"successors": [[2], [3], [3]], "start": 0}, "from 0 in start, but from 1 in successors"),
        ({"successors": [[2], [1]], "index_base": 0}, "from 0 in index_base, but from 1 in successors"),
        ({"successors": [[2], [1]], "index_base": 2}, "index_base must be 0 or 1, not 2"),
        ({"successors": [[2], [1]], "index_base": sparse.csc_array(SWAP)}, "index_base must be 0 or 1"),
        ({"successors": [[2], [1]], "options": {}}, "'options' is not recognized"),
        ({"P": SWAP * 1j}, "complex numbers"),
    ],
)
def test_invalid_variables_are_rejected(arrays, message):
    with pytest.raises(rd.InvalidInput, match=message):
        convert_file(build_mat(**arrays))


@pytest.mark.parametrize(
    ("states", "actions"), [([1, 1, 2], [1, 2, 1]), ([0, 0, 1], [0, 1, 0]), ([1, 1, 2], [0, 1, 0])]
)
def test_action_indices_shift_with_state_indices(states, actions):
    content = build_mat(s_indices=states, a_indices=actions, **PAIRS)
    assert read_transitions(content) == [[0, 0, 0, 1, 1], [0, 1, 1, 1, 2], [1, 0, 1, 1, 3]]


@pytest.mark.parametrize("transform", [bytes, compress_variable])
def test_invalid_type_code_is_rejected_in_every_interface(transform, command, server, tmp_path):
    content = bytearray(build_mat(P=np.dstack([SWAP, SWAP])))
    content[content.index(struct.pack("<II", 9, 64))] = 8  # a reserved type instead of miDOUBLE
    assert_refused_everywhere(transform(bytes(content)), "cannot be read as a MATLAB file", command, server, tmp_path)


@pytest.mark.parametrize("transform", [bytes, compress_variable])
def test_single_byte_corruption_does_not_crash(transform):
    """A corrupted number cannot be detected, so the result is a model or `InvalidInput`."""
    fields = {"P": build_cell_array(sparse.csc_array(SWAP), SWAP), "R": [1.0, 2.0], "name": "swap"}
    content = build_mat(mdp=fields)
    assert len(read_transitions(transform(content))) == 4
    generator = np.random.default_rng(0)
    for offset in range(HEADER_BYTES - 12, len(content)):
        damaged = bytearray(content)
        damaged[offset] ^= int(generator.integers(1, 256))
        with contextlib.suppress(rd.InvalidInput):
            assert len(rd.load(transform(bytes(damaged)), discount=0.9).states) == 2


def test_damage_to_compressed_data_is_detected():
    content = build_mat(compress=True, P=np.dstack([SWAP, SWAP]), R=[1.0, 2.0])
    expected = read_transitions(content)
    for offset in range(HEADER_BYTES, len(content)):
        damaged = bytearray(content)
        damaged[offset] ^= 0x55
        with contextlib.suppress(rd.InvalidInput):
            assert read_transitions(bytes(damaged)) == expected


def test_damaged_length_does_not_hide_the_next_variable():
    content = bytearray(build_mat(P=np.dstack([SWAP, SWAP]), R=[1.0, 2.0]))
    content[HEADER_BYTES + 5] = 1
    with pytest.raises(rd.InvalidInput, match="cannot be read as a MATLAB file"):
        convert_file(bytes(content))
