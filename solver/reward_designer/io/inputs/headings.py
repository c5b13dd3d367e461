"""The accepted aliases of a model's column headings and array names."""

import re
from collections.abc import Mapping

# Each table maps a standard name to its normalized aliases, separated by spaces.
KEY_HEADINGS = {
    "state": "s st statet idstatefrom idstate stateid startstate statefrom fromstate from source src currentstate "
    "sourcestate obs observation",
    "action": "a at act idaction actionid decision",
    "next_state": "idstateto endstate stateto tostate to next nextstateid sprime stateprime sp s2 ns nexts snext st1 "
    "statet1 statenext target targetstate destination dest dst successor newstate nextobs nextobservation",
}
REWARD_HEADINGS = {"reward": "r rt rew rewards meanreward payoff", "cost": "costs"}
LOG_HEADINGS = {
    "truncated": "timeout",
    "episode": "episodeid ep trajectory trajectoryid",
    "step": "t time timestep timestamp",
}
COLUMN_HEADINGS = {
    **KEY_HEADINGS,
    **REWARD_HEADINGS,
    **LOG_HEADINGS,
    "probability": "p pr prob proba probabilities chance transitionprobability transitionprob transprob",
    "count": "counts n",
    "terminated": "terminal isterminal",
    "done": "",
}
# Columns that can be ignored, because they cannot change the meaning of the others.
COMMENT_HEADING_PATTERN = re.compile(r"(notes?|comments?|remarks?|description|readme|about|info)|unnamed\d+")
ROW_INDEX_HEADINGS = ("index", "row", "id")

_MAX_HEADING_LENGTH = 200
_PRIME_PATTERN = re.compile("['’′`´]")
_UNIT_SUFFIX_PATTERN = re.compile(r"(?<=[^\s(\[])\s*[(\[][^()\[\]]*[)\]]\s*$")


def normalize_heading(heading: object) -> str:
    """Return `heading` case-folded, with "prime" for each prime mark, and with only its letters and digits."""
    text = _PRIME_PATTERN.sub("prime", str(heading).casefold())
    return re.sub(r"[\W_]", "", text)


def is_comment_heading(heading: object) -> bool:
    """Return whether `heading` names a column of comments."""
    return bool(COMMENT_HEADING_PATTERN.fullmatch(normalize_heading(heading)))


def is_ignored_heading(heading: object) -> bool:
    """Return whether `heading` names a column of comments or of row indices."""
    return is_comment_heading(heading) or normalize_heading(heading) in ROW_INDEX_HEADINGS


class HeadingAliases:
    """A lookup table from headings to standard column names.

    Args:
        aliases_by_name: Each standard name's normalized aliases, separated by spaces.
        with_units: Whether a unit or a condition may follow a heading, as in "Cost ($)" and "P(s'|s,a)".
    """

    def __init__(self, aliases_by_name: Mapping[str, str], with_units: bool = True) -> None:
        self.aliases: dict[str, str] = {}  # the standard name by normalized heading
        for name, aliases in aliases_by_name.items():
            self.aliases |= dict.fromkeys([normalize_heading(name), *aliases.split()], name)
        self._with_units = with_units

    def resolve_heading(self, heading: object) -> str | None:
        """Return the standard name for `heading`, or None if it is unknown."""
        text = str(heading)[:_MAX_HEADING_LENGTH]
        name = self.aliases.get(normalize_heading(text))
        if name is None and self._with_units:
            return self.aliases.get(normalize_heading(_UNIT_SUFFIX_PATTERN.sub("", text)))
        return name


TRANSITION_HEADINGS = HeadingAliases(COLUMN_HEADINGS)
