"""A source: made-up games, whose bars carry a column of our own."""

from datetime import date, timedelta

import numpy as np
import polars as pl

from oddsmith.data_loaders import BarColumn, DataSettings, Source, SourceTables

DAYS_A_GAME = 20


class League(Source):
    games: int = 300  # A field is an option: --set data.games=500

    def read(self, settings: DataSettings) -> SourceTables:
        rng = np.random.default_rng(0)
        bars, markets = [], []
        for game in range(self.games):
            opens = date(2024, 1, 1) + timedelta(days=game)
            prices = 0.5 + rng.uniform(-0.02, 0.02, DAYS_A_GAME).cumsum()
            days = [opens + timedelta(days=day) for day in range(DAYS_A_GAME)]
            table = {"stamp": days, "close": prices, "posts": rng.poisson(50, DAYS_A_GAME)}
            bars.append(pl.DataFrame(table).with_columns(market_id=pl.lit(f"game {game}")))
            won = rng.random() < prices[-1]
            ends = opens + timedelta(days=DAYS_A_GAME)
            markets.append((f"game {game}", float(won), ends, ends))
        columns = ["market_id", "payout", "scheduled_end", "resolved_at"]
        return SourceTables.from_frames(
            pl.concat(bars),
            pl.DataFrame(markets, columns, orient="row"),
            name="our league",
            extra_columns={"posts": BarColumn("sum")},
            simulated=True,
        )


source = League()
