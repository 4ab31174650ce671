"""The order in which workers get trials."""

import random
from collections import OrderedDict, deque
from collections.abc import Hashable, Mapping

from oddsmith.research.trial import Trial


def group_trials(trials: Mapping[int, Trial]) -> list[list[int]]:
    """Group the indexes of trials that share their data and forecasts, in order of their data."""
    groups: dict[int, dict[Hashable, list[int]]] = {}
    for index, trial in trials.items():
        data_groups = groups.setdefault(id(trial.backtest.data), {})
        data_groups.setdefault(trial.backtest.strategy.get_traits().forecast_key, []).append(index)
    return [indexes for data_groups in groups.values() for indexes in data_groups.values()]


class TrialQueue:
    """Trial indexes. A consumer stays in one group while it can, so that its caches are hit."""

    def __init__(self, trials: Mapping[int, Trial]) -> None:
        self._groups = OrderedDict(enumerate(map(deque, group_trials(trials))))
        self._group_by_consumer: dict[Hashable, int] = {}

    def __bool__(self) -> bool:
        return bool(self._groups)

    def pop(self, consumer: Hashable) -> int:
        """Remove and return the next index for `consumer`."""
        group = self._group_by_consumer.get(consumer, -1)
        if group not in self._groups:
            group = next(iter(self._groups))
            self._groups.move_to_end(group)
            self._group_by_consumer[consumer] = group
        index = self._groups[group].popleft()
        if not self._groups[group]:
            del self._groups[group]
        return index

    def shuffle(self) -> None:
        groups = list(self._groups.items())
        random.Random().shuffle(groups)
        for _, indexes in groups:
            random.Random().shuffle(indexes)
        self._groups = OrderedDict(groups)
        self._group_by_consumer.clear()
