"""The settings in which published ways of scoring differ."""

from dataclasses import dataclass, field
from typing import Literal

from tsrlab.errors import InputError
from tsrlab.grid import GridRules
from tsrlab.table import Table

ProtocolName = Literal["default", "tatr", "pubtabnet"]
MAX_SCORED_SLOTS = 6_000


@dataclass(frozen=True)
class Protocol:
    grid: GridRules = field(default_factory=GridRules)
    # difflib's matching blocks for the LCS, the enclosing box for the union, and no early exits
    original_grits: bool = False
    # the tree comes from the markup as written, and the score may be negative
    original_teds: bool = False


PROTOCOLS: dict[ProtocolName, Protocol] = {
    "default": Protocol(),
    "tatr": Protocol(
        GridRules(
            drop_blank_lines=True,
            header_spans_form_tree=True,
            leaders_are_text=True,
            table_box_bounds_words=True,
        ),
        original_grits=True,
    ),
    "pubtabnet": Protocol(GridRules(leaders_are_text=True), original_teds=True),
}


def protocol_named(name: ProtocolName) -> Protocol:
    if name not in PROTOCOLS:
        raise InputError(f"There is no protocol {name!r}. Choose one of: {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[name]


def check_scorable(*tables: Table) -> None:
    """GriTS and TEDS compare every cell with every other."""
    for table in tables:
        if table.owners.size > MAX_SCORED_SLOTS:
            rows, columns = table.shape
            raise InputError(
                f"a table of {rows} x {columns} is past the scoring limit of {MAX_SCORED_SLOTS:,} slots. "
                "Score it in parts."
            )
