//! The records by which Weir accounts for every row.
//!
//! A file that lands becomes a [`Delivery`]. Each [`Pass`] takes one delivery through the services
//! to one table: it is [`Staged`], then cleared, then part of a run's [`Manifest`], and has a
//! [`Receipt`] once that run is committed. People steer by the [`Catalog`] and by [`Decision`]s,
//! which only ever cause more passes.
//!
//! This crate reads and writes those records. What to write is for the services to decide.

mod absence;
mod breaker;
mod bronze;
mod catalog;
mod census;
mod clash;
mod copying;
mod dataset;
mod decision;
mod delivery;
mod delta;
mod fix;
mod freshness;
mod gold;
mod identity;
mod input;
mod journal;
mod landing;
pub mod layout;
mod open;
mod pass;
mod pin;
mod promotion;
mod published;
mod quarantine;
mod reading;
pub mod reserve;
mod row_set;
mod run;
mod set_aside;
mod standing;
mod steering;
mod tally;
mod turns;
mod verdict;

pub use crate::{
    absence::{Absence, Absences, Brought, absent, absent_from_headers},
    breaker::{BreakerState, Trip},
    bronze::{Bronze, refusal},
    catalog::{Catalog, Revision, RevisionKind, TableEntry, Zone},
    census::{Census, FirstReason, Search},
    clash::StaleClashes,
    copying::{Copying, Tee},
    dataset::{Dataset, Datasets},
    decision::{Action, Amendment, Cursor, Decision, Review, Rewind, Rows, TableVersion},
    delivery::{Arrival, BronzeFile, Delivery, Order},
    delta::{DeltaNote, DeltaTable, DeltaVersion, Latest},
    fix::Fixes,
    freshness::{Freshness, NewData},
    gold::{Basis, Candidate, CandidateState, Holds, Lineage, Planned, Refresh, SourceVersion},
    identity::{RowId, identities, of_delivery},
    journal::{Act, Journal},
    landing::{Landed, Landing},
    open::{OpenPass, OpenWork},
    pass::{Dossier, Held, Hold, Pass, PassKind, Scope, Staged},
    pin::Pin,
    promotion::Shortfall,
    quarantine::Quarantine,
    reading::{ReadSettings, Scan},
    row_set::RowSet,
    run::{Manifest, Outcome, Proposal, Purpose, Receipt},
    set_aside::{SetAside, Verdicts},
    standing::{Standing, delete_condition, leaves_tombstone},
    steering::{GoldAction, GoldDecision, Restore, Steering},
    tally::{Account, Fate, FileCounts, RowCounts, Tally},
    verdict::{State, Verdict, VerdictWriter},
};
