"""Snapshots of a simulator during an episode. They use pickle, which is twice as fast as `deepcopy`."""

import copy
import csv
import io
import pickle
import random
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from functools import cache
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakValueDictionary

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from reward_designer.errors import build_input_error

SHARED_TYPES = FunctionType, ModuleType, type, gymnasium.Space, EnvSpec
GENERATOR_TYPES = np.random.Generator, np.random.RandomState, random.Random
CSV_WRITER_TYPE = type(csv.writer(io.StringIO()))
# Objects that rendering stores in an environment. They are matched by name, because pygame is optional.
RENDER_TYPE_NAMES = {"pygame.surface.Surface", "pygame.time.Clock", "pygame.font.Font", "pygame.window.Window"}

_snapshots_by_id: WeakValueDictionary[int, Snapshots] = WeakValueDictionary()


class Snapshots:
    """Saves and restores the state of an environment.

    All copies share their random generators, so that each gets new random numbers, and the immutable objects of
    `SHARED_TYPES`. A copy has no render surfaces, and its output files discard writes.

    Args:
        env: The environment, for its name in errors.
        copy_generator: Returns the generator that the copies use instead of one of the environment's.
    """

    def __init__(self, env: Any, copy_generator: Callable[[Any], Any] = copy.deepcopy) -> None:
        self.copy_generator = copy_generator
        self.name = getattr(env.unwrapped.spec, "id", type(env.unwrapped).__name__)
        self.shared: dict[int, tuple[Any, Any]] = {}  # (original, substitute), by the id of either
        _snapshots_by_id[id(self)] = self

    def take_snapshot(self, env: Any) -> bytes:
        """Return a snapshot of `env`, which is valid as long as this object exists."""
        buffer = io.BytesIO()
        with self._translate_errors():
            _SnapshotPickler(buffer, self).dump(env)
        return buffer.getvalue()

    def restore_snapshot(self, snapshot: bytes) -> Any:
        """Return a new environment in the state of `snapshot`."""
        with self._translate_errors():
            return pickle.loads(snapshot)

    def copy_environment(self, env: Any) -> Any:
        """Return a copy of `env` that does not render."""
        env_copy = self.restore_snapshot(self.take_snapshot(env))
        env_copy.unwrapped.render_mode = None
        return env_copy

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Raise any exception of the block as `InvalidInput`."""
        try:
            yield
        except Exception as error:  # pickling runs the simulator's code
            raise build_input_error(
                "env",
                f"{self.name} cannot be copied ({type(error).__name__}: {error!s:.100}), so its actions cannot each be "
                "tried from one state. Make it picklable, or log its steps and load the log",
            ) from error


class _SnapshotPickler(pickle.Pickler):
    """A pickler that stores shared objects by reference, and replaces files and render surfaces."""

    def __init__(self, file: io.BytesIO, snapshots: Snapshots) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._snapshots = snapshots

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, SHARED_TYPES + GENERATOR_TYPES) and value is not _get_shared_object:
            shared = self._snapshots.shared
            if id(value) not in shared:  # the user's generator is copied, so that its state does not change
                substitute = self._snapshots.copy_generator(value) if isinstance(value, GENERATOR_TYPES) else value
                shared[id(value)] = (value, substitute)
                shared[id(substitute)] = (value, substitute)
            return _get_shared_object, (id(self._snapshots), id(value))
        cls: Any = type(value)
        return _get_reducer(cls)(value)


@cache
def _get_reducer(cls: Any) -> Callable[[Any], Any]:
    """Return the function that gives pickle's reduce value for an instance of `cls`, or `NotImplemented`."""
    has_default_reduce = cls.__reduce__ is object.__reduce__ and cls.__reduce_ex__ is object.__reduce_ex__
    if has_default_reduce and cls.__getstate__ is gymnasium.utils.EzPickle.__getstate__:
        # EzPickle would call the constructor again, which discards the episode state.
        return lambda value: (object.__new__, (cls,), vars(value), None, None, _set_attributes)
    if cls in (io.TextIOWrapper, io.BufferedWriter):
        return _reduce_file
    if cls is CSV_WRITER_TYPE:
        return lambda _: (csv.writer, (_NullFile(),))
    if f"{cls.__module__}.{cls.__name__}" in RENDER_TYPE_NAMES:
        return lambda _: (type(None), ())
    return lambda _: NotImplemented


def _reduce_file(file: Any) -> Any:
    is_write_only = file.mode[0] in "wax" and "+" not in file.mode
    return (_NullFile, ()) if is_write_only else NotImplemented


class _NullFile:
    """A substitute for an output file, so that a copy's episodes are not written to the user's log."""

    closed = False

    def write(self, content: Sized) -> int:
        return len(content)

    def writelines(self, lines: Any) -> None: ...

    def flush(self) -> None: ...

    def close(self) -> None: ...


def _get_shared_object(snapshots_id: int, object_id: int) -> Any:
    _, substitute = _snapshots_by_id[snapshots_id].shared[object_id]
    return substitute


def _set_attributes(instance: Any, attributes: dict[str, Any]) -> None:
    vars(instance).update(attributes)
