"""An independent implementation of the trading rules: Python loops over every day and market."""

from dataclasses import dataclass
from math import floor

STAKE = 100
ORDER_LIFE_DAYS = 3
MAX_OVERSPEND = 1.25
MIN_ORDER_SHARES = 5


@dataclass
class Order:
    day: int
    outcome: int
    target_shares: float  # of that outcome
    budget: float

    def get_targets(self):
        """Return the target shares of the first and the second outcome."""
        return [self.target_shares if outcome == self.outcome else 0 for outcome in (0, 1)]


def floor_to_lot(shares):
    return floor(shares * 100 + 1e-6) / 100


def simulate_reference(closes, volumes, signals, payouts, cash, half_spread, fee_rate):
    """Simulate the `signals`, with a volume cap of 10%.

    `closes`, `volumes` and `signals` map a market to a list by day. `payouts` maps it to
    (day, payout).

    Returns:
        The fills, as (day, market, outcome, shares), and the equity of each day.
    """
    held = {market: [0.0, 0.0] for market in closes}
    costs = dict.fromkeys(closes, 0.0)
    requested_stakes = dict.fromkeys(closes, 0.0)
    previous_targets = {}
    orders = {}
    last_closes = {}
    expired_markets = set()
    settled_markets = set()
    fills = []
    equity = []

    def get_mid(market, outcome):
        return 1 - last_closes[market] if outcome else last_closes[market]

    def compute_net_price(market, outcome, side):
        spread = min(half_spread, last_closes[market] / 4, (1 - last_closes[market]) / 4)
        price = get_mid(market, outcome) + side * spread
        return price + side * fee_rate * price * (1 - price)

    def fill(market, outcome, shares):
        nonlocal cash
        if shares:
            paid = shares * compute_net_price(market, outcome, 1 if shares > 0 else -1)
            costs[market] += paid if shares > 0 else costs[market] * shares / held[market][outcome]
            held[market][outcome] = round(held[market][outcome] + shares, 2)
            capacity[market] = round(capacity[market] - abs(shares), 2)
            orders[market].budget -= max(paid, 0)
            cash -= paid
            fills.append((day, market, outcome, round(shares, 2)))

    for day in range(len(next(iter(closes.values())))):
        traded_markets = [market for market in closes if closes[market][day] is not None]
        last_closes |= {market: closes[market][day] for market in traded_markets}
        capacity = {market: floor_to_lot(volumes[market][day] / 10) for market in traded_markets}
        for market in [market for market in orders if day - orders[market].day > ORDER_LIFE_DAYS]:
            del orders[market]
            expired_markets.add(market)
        fillable_markets = [market for market in traded_markets if market in orders]

        for market in fillable_markets:
            for outcome, target_shares in enumerate(orders[market].get_targets()):
                excess_shares = max(held[market][outcome] - target_shares, 0)
                fill(market, outcome, -min(excess_shares, capacity[market]))
        purchases = {}
        for market in fillable_markets:
            order = orders[market]
            held_shares = held[market][order.outcome]
            if held[market][1 - order.outcome] == 0 and order.target_shares > held_shares:
                price = compute_net_price(market, order.outcome, 1)
                affordable = floor_to_lot(max(order.budget, 0) / price)
                order.target_shares = min(order.target_shares, round(held_shares + affordable, 2))
                purchases[market] = min(order.target_shares - held_shares, capacity[market])
        total_cost = sum(
            shares * compute_net_price(market, orders[market].outcome, 1)
            for market, shares in purchases.items()
        )
        fraction = min(1, max(cash, 0) / total_cost) if total_cost else 0
        for market, shares in purchases.items():
            fill(market, orders[market].outcome, floor_to_lot(shares * fraction))
        orders = {
            market: order for market, order in orders.items() if held[market] != order.get_targets()
        }

        for market, (settlement_day, payout) in payouts.items():
            if settlement_day == day:
                cash += held[market][0] * payout + held[market][1] * (1 - payout)
                held[market] = [0, 0]
                settled_markets.add(market)
                orders.pop(market, None)

        for market in set(traded_markets) - settled_markets:
            stakes = signals[market][day]
            previous_stakes = requested_stakes[market]
            if stakes is None and previous_stakes == 0:
                stakes = 0
            if stakes is None or (stakes == previous_stakes and market not in expired_markets):
                continue
            outcome = int(stakes < 0)
            price = get_mid(market, outcome)
            held_shares = held[market][outcome]
            held_cost = costs[market] if held_shares else 0
            target_cost = abs(stakes) * STAKE
            shares = held_shares if stakes else 0
            if target_cost > held_cost:
                shares = round(held_shares + floor_to_lot((target_cost - held_cost) / price), 2)
            elif stakes and (
                abs(stakes) < abs(previous_stakes) or previous_targets[market] < held_shares
            ):
                shares = floor_to_lot(held_shares * target_cost / held_cost)
            previous_targets[market] = shares
            budget = MAX_OVERSPEND * max(shares - held_shares, 0) * price
            orders[market] = Order(day, outcome, shares, budget)
            change = (-shares if outcome else shares) - (held[market][0] - held[market][1])
            if round(abs(change), 2) < MIN_ORDER_SHARES:
                del orders[market]
            requested_stakes[market] = stakes
            expired_markets.discard(market)

        market_value = sum(
            held[market][outcome] * get_mid(market, outcome)
            for market in last_closes
            for outcome in (0, 1)
        )
        equity.append(cash + market_value)
    return fills, equity
