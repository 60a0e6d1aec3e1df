//! Someone who does random things to a dataset, and the same things to the oracle.

use std::fmt::Write;

use futures::TryStreamExt;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde::{Deserialize, de::DeserializeOwned};
use tempfile::TempDir;
use weir_admin::{Admin, Asker, DatasetFile, Filter, Waiting, Which};
use weir_dataset::DatasetName;
use weir_lake::keys::{self, Keys};
use weir_ledger::{Hold, Review, State};
use weir_table::{read_parts, rows};

use super::{
    foresight::Foresight,
    oracle::{Cells, Mode, Oracle},
};
use crate::support::Ledger;

/// Few keys and few values, so that repeats and conflicts are common.
const KEYS: i64 = 6;
const AMOUNTS: i64 = 5;

pub(crate) struct Steward {
    pub(crate) admin: Admin,
    pub(crate) name: DatasetName,
    pub(crate) oracle: Oracle,
    /// What it did, for the message of a test that fails.
    pub(crate) diary: String,
    /// Whether it gives each correction as a dry run first, and foresees which files are held.
    /// Otherwise, somebody else must approve those.
    pub(crate) rehearses: bool,
    /// The file that must be held now: its name, bytes and cells, and why.
    held: Option<(String, (String, Vec<Cells>), Hold)>,
    /// Whether a file without memos was approved, and none with them has come since.
    may_lack_memo: bool,
    foresight: Option<Foresight>,
    /// More lines for the dataset file.
    settings: String,
    random: StdRng,
    scratch: TempDir,
    /// The bytes and cells of each file of the oracle.
    sent: Vec<(String, Vec<Cells>)>,
    landed: usize,
    /// The oracle as it stood at some versions.
    past: Vec<(u64, Oracle)>,
}

pub(crate) fn asker() -> Asker {
    Asker { by: "steward".into(), reason: Some("a test".into()), dry_run: false }
}

/// The rows of a dataset's newest version.
pub(crate) async fn table<T: DeserializeOwned>(admin: &Admin, name: &DatasetName) -> Vec<T> {
    let dataset = admin.datasets().get(name);
    let delta = dataset.delta(dataset.table(None).await.unwrap());
    let version = delta.latest().await.unwrap();
    let batches = read_parts(
        dataset.store(),
        delta.parts(&version).unwrap(),
        &version.metadata.schema().unwrap(),
    );
    let batches: Vec<_> = batches.try_collect().await.unwrap();
    batches.iter().flat_map(|(_, batch)| rows::from_batch(batch).unwrap()).collect()
}

impl Steward {
    pub(crate) async fn begin(
        admin: Admin,
        name: &str,
        mode: Mode,
        settings: &str,
        seed: u64,
    ) -> Self {
        let steward = Self {
            admin,
            name: name.parse().unwrap(),
            oracle: Oracle::new(mode, AMOUNTS - 2),
            diary: format!("seed {seed}, {mode:?}\n"),
            rehearses: false,
            held: None,
            may_lack_memo: false,
            foresight: None,
            settings: settings.to_owned(),
            random: StdRng::seed_from_u64(seed),
            scratch: TempDir::new().unwrap(),
            sent: Vec::new(),
            landed: 0,
            past: Vec::new(),
        };
        steward.apply().await;
        steward
    }

    async fn apply(&self) {
        let write = match self.oracle.mode {
            Mode::Append => "{mode: append}",
            Mode::Upsert => "{mode: upsert, order_by: seq, delete_when: gone}",
            Mode::Snapshot => "{mode: snapshot}",
        };
        let text = format!(
            "name: {}
columns:
  - {{name: id, type: int64}}
  - {{name: shop, type: string}}
  - {{name: seq, type: int64}}
  - {{name: amount, type: int64}}
  - {{name: gone, type: bool}}
  - {{name: memo, type: string}}
key: [id]
write: {write}
partition_by: [shop]
rules: [{{name: small, check: amount <= {}}}]
breaker: {{same_error: 1000000}}
{}",
            self.name,
            self.oracle.limits.last().unwrap(),
            self.settings
        );
        self.admin.apply(&[DatasetFile { label: "model".into(), text }], &asker()).await.unwrap();
    }

    fn note(&mut self, what: impl std::fmt::Display) {
        writeln!(self.diary, "{what}").unwrap();
    }

    /// A new file. Blank lines make its bytes unlike any other's, even if its rows are not.
    fn invent(&mut self) -> (String, Vec<Cells>) {
        let (random, is_upsert) = (&mut self.random, self.oracle.mode == Mode::Upsert);
        let (rows, has_memo) = (random.random_range(0..6), random.random_bool(0.7));
        let row = |_| Cells {
            id: (!random.random_bool(0.05)).then(|| random.random_range(0..KEYS)),
            shop: if random.random_bool(0.75) { 'a' } else { 'b' },
            seq: if is_upsert { random.random_range(0..3) } else { 0 },
            amount: (!random.random_bool(0.12)).then(|| random.random_range(0..AMOUNTS)),
            gone: is_upsert && random.random_bool(0.15),
            has_memo,
        };
        let mut cells: Vec<Cells> = (0..rows).map(row).collect();
        if self.oracle.mode == Mode::Snapshot && self.random.random_bool(0.25) {
            // Enough for the next to leave under half.
            let plain =
                Cells { id: None, shop: 'a', seq: 0, amount: Some(0), gone: false, has_memo };
            cells.extend((KEYS..KEYS + 10).map(|id| Cells { id: Some(id), ..plain }));
        }
        self.render(cells)
    }

    fn render(&self, cells: Vec<Cells>) -> (String, Vec<Cells>) {
        let number = |value: Option<i64>| value.map_or("x".into(), |value| value.to_string());
        let lines = cells.iter().map(|row| {
            format!(
                "{},{},{},{},{}{}\n",
                number(row.id),
                row.shop,
                row.seq,
                number(row.amount),
                row.gone,
                if row.has_memo { ",m" } else { "" }
            )
        });
        let memo = if cells.iter().all(|row| row.has_memo) { ",memo" } else { "" };
        (
            format!("id,shop,seq,amount,gone{memo}\n")
                + &lines.collect::<String>()
                + &"\n".repeat(self.sent.len()),
            cells,
        )
    }

    fn next_name(&mut self) -> String {
        self.landed += 1;
        format!("{:04}.csv", self.landed)
    }

    async fn land(&mut self, (text, cells): (String, Vec<Cells>)) {
        let name = self.next_name();
        self.note(format_args!("land {name}: {}", text.trim_end().replace('\n', " | ")));
        let key = keys::join(&Keys::of(&self.name).landing(), &name).unwrap();
        self.admin.datasets().lake().store().put(&key, text.clone().into()).await.unwrap();
        let came_before = self
            .sent
            .iter()
            .zip(&self.oracle.files)
            .any(|((earlier, _), file)| *earlier == text && !file.withdrawn);
        if came_before && self.oracle.mode == Mode::Append {
            return;
        }
        match self.oracle.hold(&cells, self.may_lack_memo).filter(|_| self.rehearses) {
            Some(hold) => self.held = Some((name, (text, cells), hold)),
            None => self.expect(name, (text, cells), None),
        }
    }

    /// Tells the oracle of a file that is loaded.
    fn expect(
        &mut self,
        name: String,
        (text, cells): (String, Vec<Cells>),
        replaces: Option<usize>,
    ) {
        self.oracle.load(name, &cells, replaces);
        if cells.iter().any(|row| row.has_memo) && self.oracle.is_latest(self.sent.len()) {
            self.may_lack_memo = false;
        }
        self.sent.push((text, cells));
    }

    /// Approves or rejects the file that must be held, and says whether there is one.
    ///
    /// The services must be idle, and must have held no other.
    pub(crate) async fn answer(&mut self) -> bool {
        let (admin, name) = (self.admin.clone(), self.name.clone());
        let status = admin.status(&name).await.unwrap();
        let found: Vec<_> = status.held.iter().map(|held| (&held.file, &held.hold)).collect();
        let expected = Vec::from_iter(self.held.iter().map(|(file, _, hold)| (file, hold)));
        assert_eq!(found, expected, "{}", self.diary);
        let Some((file, (text, cells), hold)) = self.held.take() else { return false };
        assert_eq!(status.rows.pending, cells.len() as u64, "{}", self.diary);
        if self.random.random_bool(0.7) {
            self.note(format_args!("approve {hold:?}"));
            let by = Asker { dry_run: true, ..asker() };
            self.foresight =
                Some(Foresight::of(self, admin.approve(&name, &Waiting::All, &by)).await);
            admin.approve(&name, &Waiting::All, &asker()).await.unwrap();
            self.may_lack_memo |= cells.iter().any(|row| !row.has_memo);
            self.expect(file, (text, cells), None);
        } else {
            self.note(format_args!("reject {hold:?}"));
            admin.reject(&name, &Waiting::All, &asker()).await.unwrap();
            self.oracle.reject(file, &cells);
            self.sent.push((text, cells));
        }
        true
    }

    /// Lands a new file.
    async fn load(&mut self) {
        let file = self.invent();
        self.land(file).await;
    }

    /// Lands a file of these rows.
    pub(crate) async fn load_rows(&mut self, cells: Vec<Cells>) {
        self.land(self.render(cells)).await;
    }

    /// Lands a new file while the services are at work.
    ///
    /// In an append a key goes to whichever row is published first, so there it has keys of its own.
    pub(crate) async fn load_meanwhile(&mut self) {
        let (_, mut cells) = self.invent();
        let apart =
            if self.oracle.mode == Mode::Append { KEYS * (self.landed as i64 + 1) } else { 0 };
        cells.iter_mut().for_each(|row| row.id = row.id.map(|id| id + apart));
        self.load_rows(cells).await;
    }

    /// Does one random thing. The services must have been idle since the last.
    pub(crate) async fn act(&mut self) {
        let standing: Vec<usize> = (0..self.oracle.files.len())
            .filter(|file| !self.oracle.files[*file].withdrawn)
            .collect();
        let Some(&file) = standing.choose(&mut self.random) else { return self.load().await };
        match self.random.random_range(0..18) {
            0..=4 => self.load().await,
            5 => {
                let again = self.sent.choose(&mut self.random).unwrap().clone();
                self.land(again).await;
            }
            6 | 7 => {
                let limit = self.random.random_range(1..AMOUNTS);
                self.note(format_args!("allow amounts up to {limit}"));
                if self.oracle.limits.last() != Some(&limit) {
                    self.oracle.limits.push(limit);
                }
                self.apply().await;
            }
            choice => self.correct(choice, file).await,
        }
    }

    /// Gives each command twice, which must change nothing twice.
    async fn correct(&mut self, choice: u32, file: usize) {
        let (admin, name, mut by) = (self.admin.clone(), self.name.clone(), asker());
        let which = Which::File(self.oracle.files[file].name.clone());
        let of_file = Filter { delivery: Some(which.clone()), ..Filter::default() };
        let (id, amount) =
            (self.random.random_range(0..KEYS), self.random.random_range(0..AMOUNTS));
        macro_rules! once {
            ($command:expr) => {{
                if self.rehearses {
                    by.dry_run = true;
                    self.foresight = Some(Foresight::of(self, $command).await);
                    by.dry_run = false;
                }
                $command.await.unwrap();
            }};
        }
        macro_rules! twice {
            ($command:expr) => {{
                once!($command);
                assert!(!$command.await.unwrap().changes, "{}", self.diary);
            }};
        }
        match choice {
            8 => {
                self.note("retry");
                // Once it is carried out, the same command is another attempt.
                once!(admin.retry(&name, &Filter::default(), &by));
                self.oracle.retry();
            }
            9 | 10 => {
                self.note(format_args!("fix {which:?} to id {id}, amount {amount}"));
                let edited = self.edited_export(&of_file, id, amount).await;
                twice!(admin.fix(&name, None, &edited, &by));
                self.oracle.fix(file, id, amount);
            }
            11 => {
                self.note(format_args!("retract {which:?}"));
                twice!(admin.retract(&name, &which, &by));
                self.oracle.retract(file);
            }
            12 => {
                let ((text, cells), new) = (self.invent(), self.next_name());
                self.note(format_args!(
                    "replace {which:?} with {new}: {}",
                    text.trim_end().replace('\n', " | ")
                ));
                let path = self.scratch.path().join(&new);
                std::fs::write(&path, &text).unwrap();
                twice!(admin.replace(&name, &which, &path, &by));
                self.expect(new, (text, cells), Some(file));
            }
            13 => self.roll_back().await,
            14 => {
                self.note(format_args!("delete amount {amount}"));
                let condition = format!("amount = {amount}");
                twice!(admin.delete(&name, &condition, &by));
                self.oracle.delete(amount);
            }
            15 | 16 => {
                let shop = [None, None, Some('a'), Some('b')][id as usize % 4];
                if !self.oracle.backfill_is_a_race(shop) {
                    self.note(format_args!("backfill {shop:?}"));
                    let partition = shop.map(|shop| format!("shop={shop}"));
                    once!(admin.backfill(&name, None, partition.as_deref(), &by));
                    self.oracle.backfill(shop);
                }
            }
            _ => {
                let review = if id % 2 == 0 { Review::Condemn } else { Review::Revive };
                self.note(format_args!("{review:?} {which:?}"));
                twice!(admin.review(&name, review, &of_file, &by));
                if review == Review::Condemn {
                    self.oracle.condemn(file)
                } else {
                    self.oracle.revive(file)
                }
            }
        }
    }

    async fn roll_back(&mut self) {
        let Some((version, then)) = self.past.choose(&mut self.random).cloned() else { return };
        self.note(format_args!("roll back to {version}"));
        if self.rehearses {
            let by = Asker { dry_run: true, ..asker() };
            let dry_run = self.admin.rollback(&self.name, version, &by);
            self.foresight = Some(Foresight::of(self, dry_run).await);
        }
        match self.admin.rollback(&self.name, version, &asker()).await {
            Ok(_) => self.oracle.roll_back_to(&then),
            Err(error) => {
                assert!(error.to_string().contains("has expired"), "{error}\n{}", self.diary)
            }
        }
    }

    async fn edited_export(&self, filter: &Filter, id: i64, amount: i64) -> std::path::PathBuf {
        let mut export = Vec::new();
        self.admin.export(&self.name, filter, &mut export).await.unwrap();
        let path = self.scratch.path().join("fixes.csv");
        let (mut rows, mut edited) =
            (csv::Reader::from_reader(&*export), csv::Writer::from_path(&path).unwrap());
        edited.write_record(rows.headers().unwrap()).unwrap();
        for row in rows.records() {
            let mut cells: Vec<String> = row.unwrap().iter().map(str::to_owned).collect();
            cells[1] = cells[1].replace('x', &id.to_string());
            cells[4] = amount.to_string();
            edited.write_record(cells).unwrap();
        }
        path
    }

    /// The table, the rows set aside and the ledger must be the oracle's. The services must be idle.
    pub(crate) async fn check(&mut self) {
        #[derive(Deserialize)]
        struct Found {
            id: Option<i64>,
            shop: char,
            seq: i64,
            amount: Option<i64>,
            gone: bool,
            memo: Option<String>,
            _source: String,
        }
        let (name, diary) = (&self.name, &self.diary);
        let found: Vec<Found> = table(&self.admin, name).await;
        let mut table: Vec<_> = found
            .into_iter()
            .map(|Found { id, shop, seq, amount, gone, memo, _source }| {
                (Cells { id, shop, seq, amount, gone, has_memo: memo.is_some() }, _source)
            })
            .collect();
        table.sort();
        assert_eq!(table, self.oracle.table(), "{diary}");

        let (dataset, mut aside) = (self.admin.datasets().get(name), Vec::new());
        let delta = dataset.table(None).await.unwrap().no;
        for delivery in dataset.arrival_ids().await.unwrap() {
            let found = dataset.set_aside(delta, delivery, u64::MAX).await.unwrap();
            let mut verdicts = found.verdicts().unwrap();
            while let Some(verdict) = verdicts.next().await.unwrap() {
                aside.push((verdict.id.source, verdict.id.row, verdict.state == State::Condemned));
            }
        }
        aside.sort();
        assert_eq!(aside, self.oracle.set_aside(), "{diary}");

        let status = self.admin.status(name).await.unwrap();
        let ledger: Ledger =
            serde_json::from_value(serde_json::to_value(status.rows).unwrap()).unwrap();
        assert_eq!((ledger, status.decisions_pending), (self.oracle.ledger(), 0), "{diary}");
        if let Some(foresight) = self.foresight.take() {
            foresight.check(self).await;
        }
        self.past.push((status.version, self.oracle.clone()));
        self.note(format_args!("  now at version {}", status.version));
    }
}
