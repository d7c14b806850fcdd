"""Lets `Arm` take the switches of release 0.1, as in `Arm(valence=False)`, by turning each into a rule."""

from dataclasses import replace
from typing import Any

from cosmo import ablations, arms, plus
from cosmo.arms import ARMS, Arm

_KEEPS = {"nothing": arms.never, "all": arms.always, "nonzero": arms.has_gradient, "successes": arms.is_lucky}
#: The rules that take the place of cosmocore's, by switch and value.
_RULES: dict[str, dict[Any, dict[str, Any]]] = {
    "keeps": {word: {"keeps": rule} for word, rule in _KEEPS.items()},
    "arousal": {False: {"dreams": ablations.is_negative, "priority": ablations.without_arousal}},
    "valence": {False: {"dreams": arms.never, "priority": arms.surprise}},
    "prioritised": {False: {"dreams": arms.never, "priority": arms.equal}},
    "pruning": {False: {"prunes": arms.never}},
    "tags": {"shuffled": {"review": ablations.shuffle_tags}, "direct": {"review": ablations.use_targets}},
    "correction": {"ppo-clip": {"correction": ablations.ppo_clip}, "none": {"correction": ablations.uncorrected}},
}
_init = Arm.__init__


def _init_with_switches(self: Arm, *name: Any, **given: Any) -> None:
    switches = {key: given.pop(key) for key in (*_RULES, *plus.ADDITIONS) if isinstance(given.get(key), bool | str)}
    if not switches:
        _init(self, *name, **given)
        return
    arm = replace(ARMS["cosmocore"], **{"name": "", **given})
    for switch, rules in _RULES.items():
        arm = replace(arm, **rules.get(switches.get(switch), {}))
    arm = plus.extend(arm, arm.name, [addition for addition in plus.ADDITIONS if switches.get(addition)])
    _init(self, **vars(arm))


Arm.__init__ = _init_with_switches  # type: ignore[method-assign,assignment]
