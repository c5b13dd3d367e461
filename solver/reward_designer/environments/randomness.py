"""Detection of a step that depends on a random generator, however improbable the random event.

Sampling would miss a rare event. So during a checked step a generator returns a symbolic `RandomValue`. The step is
deterministic if it ignores the value, or only compares it with a threshold outside its range, as toy-text
environments do for a probability of 1. Any other use raises `RandomStepError`.
"""

import copy
import gc
import operator
import pickle
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

import gymnasium
import numpy as np

from reward_designer.io.inputs.snapshots import GENERATOR_TYPES

_is_checking = ContextVar("is_checking", default=False)


class RandomStepError(BaseException):
    """A step used a random value. It is not an `Exception`, so that the simulator's handlers do not catch it."""


def _raise_random_step(*_: Any, **__: Any) -> NoReturn:
    raise RandomStepError


def _build_comparison(compare: Callable[[Any, Any], Any]) -> Callable[[RandomValue, Any], Any]:
    """Return a comparison method that raises `RandomStepError` unless its result is constant on the interval."""

    def compare_with_threshold(value: RandomValue, threshold: Any) -> Any:
        if np.any((value.low < threshold) & (threshold < value.high)) or np.isinf(value.high):
            raise RandomStepError
        return compare((value.low + value.high) / 2, threshold)

    return compare_with_threshold


class RandomValue:
    """An unknown value in the open interval (`low`, `high`)."""

    __array_ufunc__ = None  # `array > value` then calls `value.__lt__`

    def __init__(self, low: float = -np.inf, high: float = np.inf) -> None:
        self.low = low
        self.high = high

    __lt__ = _build_comparison(operator.lt)
    __le__ = _build_comparison(operator.le)
    __gt__ = _build_comparison(operator.gt)
    __ge__ = _build_comparison(operator.ge)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else RandomStepError


_BINARY_OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow and or xor lshift rshift"
_OTHER_OPERATORS = "eq ne hash bool int float index round trunc floor ceil neg pos abs invert len iter getitem array"
for _name in (*_BINARY_OPERATORS.split(), *_OTHER_OPERATORS.split(), "setitem", "repr", "format"):
    setattr(RandomValue, f"__{_name}__", _raise_random_step)
for _name in _BINARY_OPERATORS.split():
    setattr(RandomValue, f"__r{_name}__", _raise_random_step)


def _sample_symbolically(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Return the result of the generator method `name`: symbolic, unless its distribution has only one value."""
    match name, args, kwargs:
        case "random" | "rand" | "random_sample" | "uniform", (), _ if not kwargs:
            return RandomValue(0, 1)
        case "uniform", (int() | float() as low, int() | float() as high), _ if not kwargs:
            return low if low == high else RandomValue(min(low, high), max(low, high))
        case "normal" | "gauss", (int() | float() as mean, int(0) | float(0)), _ if not kwargs:
            return mean
        case "choice", (options,), {"p": probabilities} if len(kwargs) == 1 and np.count_nonzero(probabilities) == 1:
            index = int(np.argmax(probabilities))
            return index if np.ndim(options) == 0 else np.asarray(options)[index]
    if name == "shuffle" or "out" in kwargs:  # these write into an argument
        raise RandomStepError
    return RandomValue()


def _intercept_method(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap the generator method `name`, so that it samples symbolically inside `check_determinism`."""

    def sample_value(*args: Any, **kwargs: Any) -> Any:
        return _sample_symbolically(name, args, kwargs) if _is_checking.get() else method(*args, **kwargs)

    return sample_value


def _intercept_methods(owner: Any, cls: type) -> dict[str, Callable[..., Any]]:
    """Return, by name, a replacement for each public method of `cls` that `owner` has."""
    names = [name for name in dir(cls) if not name.startswith("_") and not name.endswith("state")]
    attributes = {name: getattr(owner, name, None) for name in names}
    return {name: _intercept_method(name, method) for name, method in attributes.items() if callable(method)}


class _PatchableGenerator(np.random.Generator):
    """A `Generator` with an instance dictionary, so that its methods can be replaced."""


class _PatchableRandomState(np.random.RandomState):
    """A `RandomState` with an instance dictionary, so that its methods can be replaced."""


def copy_checked_generator(generator: Any) -> Any:
    """Return a copy of `generator` whose samples are symbolic inside `check_determinism`."""
    generator_copy = copy.deepcopy(generator)
    if isinstance(generator, np.random.Generator):
        generator_copy = _PatchableGenerator(generator_copy.bit_generator)
    elif isinstance(generator, np.random.RandomState):
        generator_copy = _PatchableRandomState(generator_copy._bit_generator)
    vars(generator_copy).update(_intercept_methods(generator_copy, type(generator_copy)))
    return generator_copy


def _forbid_calls(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function`, so that it raises `RandomStepError` inside `check_determinism`."""
    return lambda *args: _raise_random_step() if _is_checking.get() else function(*args)


@contextmanager
def intercept_global_generators() -> Iterator[None]:
    """Extend `check_determinism` to the `random` and `numpy.random` modules, spaces and unseeded new generators.

    Outside `check_determinism`, and so in other threads, the replacements call the originals.
    """
    replacements: dict[Any, dict[str, Any]] = {
        random: _intercept_methods(random, random.Random) | {"_urandom": _forbid_calls(vars(random)["_urandom"])},
        np.random: _intercept_methods(np.random, np.random.RandomState),
        gymnasium.Space: {"np_random": property(_forbid_calls(vars(gymnasium.Space)["np_random"].fget))},
    }
    with ExitStack() as stack:
        for owner, attributes in replacements.items():
            for name, replacement in attributes.items():
                stack.callback(setattr, owner, name, vars(owner)[name])
                setattr(owner, name, replacement)
        yield


def find_external_generators(definitions: Iterable[Any]) -> list[Any]:
    """Return the global generators, and those that the functions and classes in `definitions` can reference.

    A snapshot does not contain these, so they cannot be replaced. Pass them to `check_generators_unused`.
    """
    values: list[Any] = [vars(random)["_inst"], vars(np.random.mtrand)["_rand"]]
    namespaces: dict[int, Mapping[str, Any]] = {}
    for definition in definitions:
        if isinstance(definition, FunctionType):
            namespaces[id(definition.__globals__)] = definition.__globals__
            values += [definition, *(definition.__defaults__ or ())]
        elif isinstance(definition, type):
            for cls in definition.__mro__:
                values += vars(cls).values()
                namespace = getattr(sys.modules.get(cls.__module__), "__dict__", {})
                namespaces[id(namespace)] = namespace
    values += [cell for value in values if type(value) is FunctionType for cell in _get_closure_values(value)]
    for namespace in namespaces.values():
        values += namespace.values()
    for module in {value for value in values if type(value) is ModuleType}:
        values += vars(module).values()
    values += [value.__self__ for value in values if type(value) in (MethodType, BuiltinMethodType)]
    generators = {id(value): value for value in values if issubclass(type(value), GENERATOR_TYPES)}
    return [generator for generator in generators.values() if not isinstance(generator, random.SystemRandom)]


def _get_closure_values(function: FunctionType) -> list[Any]:
    return gc.get_referents(*function.__closure__ or ())


def _get_generator_state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    return pickle.dumps(generator._bit_generator.state)


@contextmanager
def check_generators_unused(generators: list[Any]) -> Iterator[None]:
    """Raise `RandomStepError` if the body samples from one of `generators`. This costs about as much as a step."""
    initial_states = list(map(_get_generator_state, generators))
    yield
    if list(map(_get_generator_state, generators)) != initial_states:
        raise RandomStepError


@contextmanager
def check_determinism() -> Iterator[None]:
    """Make random samples symbolic in the body, which then raises `RandomStepError` if it depends on one."""
    token = _is_checking.set(True)
    try:
        yield
    finally:
        _is_checking.reset(token)
