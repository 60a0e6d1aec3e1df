"""Invents bank transactions, and knows what must become of each.

Ids are random and rows come in time order, but for 1% that are up to 20 days late. Of every 1,000
rows about 5 break one rule, and about 2 repeat an earlier good row exactly. Some fields need
quotes, hold a line break or are not ASCII.
"""

import calendar
import random
from datetime import UTC, datetime

import polars as pl

# Beside the columns of a file, each row has these.
FATE, CENTS = "_fate", "_cents"

ACCOUNTS, SHOPS = 50_000, 2_000
FAULTS = [
    ("transaction_id", None),
    ("amount", "tbd"),
    ("amount", "7.125"),
    ("amount", "0.00"),
    ("currency", "ZZZ"),
    ("transaction_timestamp", "2026-04-31T08:15:00Z"),
]
CURRENCIES = {"EUR": 17, "USD": 2, "GBP": 1}
KINDS = ["cash_withdrawal", "contactless_payment", "instant_transfer", "monthly_mandate"]
CHANNELS = ["smartphone", "branch_counter", "card_terminal", "corporate_link"]
CATEGORIES = ["clothing", "education", "healthcare", "leisure", "electronics", "furniture"]
TOWNS = [
    ("SE", "Malmö"),
    ("PL", "Wrocław"),
    ("PT", "Coimbra"),
    ("NO", "Trondheim"),
    ("NA", "Oshakati"),
]
BIRDS = ["Wren", "Heron", "Swift", "Lark", "Finch", "Crane", "Robin", "Ibis", "Tern", "Plover"]
WARES = ["Cycles", "Crêpes", "Optics", "Timber", "Florist", "Ferries", "Laundry", "Tailors"]
FORMS = [" S.A.", " Oyj.", ", Inc"]


class Dice:
    """Draws whole columns at random."""

    def __init__(self, seed: str, rows: int) -> None:
        self.random = random.Random(seed)
        self.rows = rows

    def pick(self, choices: pl.Series) -> pl.Series:
        return choices.sample(self.rows, with_replacement=True, seed=self.random.getrandbits(63))

    def below(self, limit: int) -> pl.Series:
        return self.pick(pl.int_range(limit, eager=True))

    def iban(self) -> pl.Expr:
        halves = (self.below(10**5).cast(pl.String).str.zfill(5) for _ in range(2))
        return pl.format("NL{}DEMO{}{}", self.below(89) + 10, *halves)

    def uuid(self) -> pl.Expr:
        quads = pl.Series([f"{number:04x}" for number in range(1 << 16)])
        version, variant = quads[0x4000:0x5000], quads[0x8000:0xC000]
        groups = [quads, quads, quads, version, variant, quads, quads, quads]
        return pl.format("{}{}-{}-{}-{}-{}{}{}", *map(self.pick, groups))


def accounts() -> pl.DataFrame:
    number = pl.int_range(ACCOUNTS).cast(pl.String).str.zfill(8)
    return pl.select(account_iban=Dice("accounts", ACCOUNTS).iban(), customer_id="K" + number)


def shops() -> pl.DataFrame:
    dice, number = Dice("shops", SHOPS), pl.int_range(SHOPS)
    bird, ware, form = (dice.pick(pl.Series(words)) for words in (BIRDS, WARES, FORMS))
    towns = pl.DataFrame(TOWNS, schema=["country", "city"], orient="row")[dice.below(len(TOWNS))]
    name = pl.format("{} {} {}{}", bird, ware, number, form)
    aside = pl.when(number % 100 == 0).then(pl.lit('\nsee "open invoices"')).otherwise(pl.lit(""))
    till = dice.below(900_000) + 100_000
    return towns.with_columns(
        counterparty_iban=dice.iban(),
        counterparty_name=name,
        category=dice.pick(pl.Series(CATEGORIES)),
        description=pl.format("Bought from {} of {}, receipt {}{}", name, "city", till, aside),
    )


def money(cents: pl.Expr) -> pl.Expr:
    """Spells a number of cents as an amount."""
    sign = pl.when(cents < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    fraction = (cents.abs() % 100).cast(pl.String).str.zfill(2)
    return pl.format("{}{}.{}", sign, cents.abs() // 100, fraction)


def good_rows(dice: Dice, month: int) -> pl.DataFrame:
    start = int(datetime(2026, month, 1, tzinfo=UTC).timestamp())
    length = calendar.monthrange(2026, month)[1] * 86_400
    lateness = dice.below(20 * 86_400) * (dice.below(100) == 0)
    second = start + pl.int_range(dice.rows) * length // dice.rows - lateness
    size = (-6_000 * ((dice.below(1 << 20) + 1) / (1 << 20)).log()).cast(pl.Int64) + 1
    parties = accounts()[dice.below(ACCOUNTS)].hstack(shops()[dice.below(SHOPS)])
    return parties.with_columns(
        (size * dice.pick(pl.Series([1, -1, -1, -1, -1]))).alias(CENTS),
        at=pl.from_epoch(second).dt.to_string("%Y-%m-%dT%H:%M:%SZ"),
    ).select(
        dice.uuid().alias("transaction_id"),
        "account_iban",
        "customer_id",
        "counterparty_iban",
        "counterparty_name",
        money(pl.col(CENTS)).alias("amount"),
        dice.pick(pl.Series("currency", [c for c, n in CURRENCIES.items() for _ in range(n)])),
        pl.col("at").alias("transaction_timestamp"),
        pl.col("at").str.head(10).alias("booking_date"),
        dice.pick(pl.Series("kind", KINDS)),
        dice.pick(pl.Series("channel", CHANNELS)),
        "category",
        "country",
        "city",
        "description",
        pl.lit("general-ledger/nightly-feed/11.3").alias("source_system"),
        CENTS,
    )


def transactions(seed: str, rows: int, month: int, faulty: int = 5) -> pl.DataFrame:
    """A month of 2026 as text, with each row's fate and cents. Of 1,000, `faulty` break a rule."""
    dice = Dice(f"{seed} {month}", rows)
    table, luck, place = good_rows(dice, month), dice.below(1_000), pl.int_range(rows, eager=True)

    is_good = (luck >= 2 + faulty) | (place == 0)
    is_repeat, is_faulty = ~is_good & (luck < 2), ~is_good & (luck >= 2)
    earlier = is_good.arg_true().gather(is_good.cum_sum() * dice.below(1 << 20) // (1 << 20))
    table = table[earlier.cast(pl.Int64).zip_with(is_repeat, place)]

    fault = dice.below(len(FAULTS))
    for number, (column, text) in enumerate(FAULTS):
        spoiled = pl.when(is_faulty & (fault == number)).then(pl.lit(text, pl.String))
        table = table.with_columns(spoiled.otherwise(column).alias(column))
    fate = pl.when(is_repeat).then(pl.lit("condemned")).when(is_faulty).then(pl.lit("quarantined"))
    return table.with_columns(fate.otherwise(pl.lit("published")).alias(FATE))
