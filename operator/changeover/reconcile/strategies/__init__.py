"""What happens to a group's data in a replacement.

A new strategy is a file with a subclass of `protocol.DataStrategy`, a value of `api.spec.Strategy`, and a
line in this table.
"""

from collections.abc import Mapping

from changeover.api.spec import Strategy
from changeover.reconcile.model import ProcessGroup, Snapshot, Turn
from changeover.reconcile.strategies.copy.in_place import CopyInPlace
from changeover.reconcile.strategies.copy.strategy import Copy
from changeover.reconcile.strategies.keep import Keep
from changeover.reconcile.strategies.migrate import Migrate
from changeover.reconcile.strategies.protocol import DataStrategy
from changeover.reconcile.strategies.rejoin import Rejoin
from changeover.reconcile.strategies.reown import Reown

STRATEGIES: Mapping[Strategy, DataStrategy] = {
    Strategy.REOWN: Reown(),
    Strategy.KEEP: Keep(),
    Strategy.COPY: Copy(),
    Strategy.MIGRATE: Migrate(),
}
_IN_PLACE = {**STRATEGIES, Strategy.COPY: CopyInPlace()}


def chosen_strategy(snapshot: Snapshot) -> DataStrategy:
    return STRATEGIES[snapshot.strategy]


def method_for(snapshot: Snapshot, group: ProcessGroup) -> Strategy:
    """Whichever is chosen, only Copy can bring back the data of a claim that it has emptied."""
    return Strategy.COPY if group.is_emptied else snapshot.strategy


def strategy_of(turn: Turn) -> DataStrategy:
    if turn.rejoin:
        return Rejoin()
    return (_IN_PLACE if turn.in_place else STRATEGIES)[turn.method]
