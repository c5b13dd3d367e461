"""The reply of `convert`."""

from typing import Any

from pydantic import ConfigDict

from reward_designer.schema.replies.base import Part, UnvalidatedOptional


class Converted(Part):
    """A request with the MDP as JSON, and any other keys of the source file."""

    model_config = ConfigDict(extra="allow")

    mdp: UnvalidatedOptional[dict[str, Any]] = None
    """The MDP, in the form that every operation takes."""
    policy: UnvalidatedOptional[Any] = None
    """The file's policy; otherwise "optimal", if the model has its own reward."""
    features: UnvalidatedOptional[Any] = None
    """The file's features; or in the library the values of a feature function, as `entries`."""
    reward: UnvalidatedOptional[Any] = None
    """The reward, from a file of weights or payouts."""
    models: UnvalidatedOptional[list[Converted]] = None
    """For several models: each of them, instead of `mdp`."""
