//! Proof that a store honours the preconditions that every promise rests on.

use bytes::Bytes;
use futures::future::try_join_all;
use object_store::{
    Error::{AlreadyExists, NotFound, PermissionDenied, Precondition},
    ObjectStoreExt, PutMode, UpdateVersion,
    path::Path,
};

use crate::{Created, Error, Result, Store, keys};

/// How often a probe is sent while it gets no clear answer. MinIO drops the connection on which it
/// has refused a write, and that can fail the next one.
const ATTEMPTS: usize = 3;
const RACERS: usize = 8;
const ROUNDS: usize = 3;

impl Store {
    /// Fails unless it is safe to write this lake: its bucket honours preconditions, and its zones
    /// are where its other writers have them.
    ///
    /// It costs a read and two refused writes, once. The first conditional write does it unasked.
    pub async fn ensure_writable(&self) -> Result<()> {
        self.guard(&keys::control()).await
    }

    /// Fails if the lake's writers have other zones elsewhere than this process has,
    /// and only reads.
    ///
    /// Whoever may not read the record is taken at their word.
    pub async fn ensure_same_zones(&self) -> Result<()> {
        let Some(buckets) = self.buckets() else { return Ok(()) };
        let key = keys::probe(&keys::control());
        match async { self.objects().get(&key).await?.bytes().await }.await {
            Ok(recorded) => self.expect_zones(&key, &recorded, &buckets.moved_names()),
            Err(NotFound { .. } | PermissionDenied { .. }) => Ok(()),
            Err(cause) => Err(self.failure("read", &key, cause)),
        }
    }

    /// Writes a few bytes in `zone`, where nothing may be deleted, in the way that
    /// files are written.
    pub async fn try_write(&self, zone: &Path) -> Result<()> {
        self.put(&keys::probe(zone), Bytes::copy_from_slice(zone.as_ref().as_bytes())).await
    }

    /// Probes the lake's bucket and that of `key`, unless that is done. A folder needs no probe.
    pub(crate) async fn guard(&self, key: &Path) -> Result<()> {
        let Some(buckets) = self.buckets() else { return Ok(()) };
        let (control, layout) = (keys::control(), buckets.moved_names());
        buckets.home.proven.get_or_try_init(|| self.probe(&control, &layout)).await?;
        if let Some((zone, bucket)) = buckets.moved_zone(key) {
            bucket.proven.get_or_try_init(|| self.probe(zone, zone.as_ref())).await?;
        }
        Ok(())
    }

    /// The object that it tries to overwrite names the `moved` zones, so that a writer which would
    /// take one of those for empty is stopped too.
    async fn probe(&self, zone: &Path, moved: &str) -> Result<()> {
        let (key, bytes) = (keys::probe(zone), Bytes::copy_from_slice(moved.as_bytes()));
        let recorded = match self.get(&key).await? {
            Some(seen) => seen.bytes,
            None => match self.create_unguarded(&key, bytes.clone()).await? {
                Created::Won => bytes.clone(),
                Created::Lost(theirs) => theirs,
            },
        };
        self.expect_zones(&key, &recorded, moved)?;
        // Well formed for every cloud, and the version of no object.
        let stale = UpdateVersion { e_tag: Some("\"0x1\"".into()), version: Some("1".into()) };
        for (mode, what) in
            [(PutMode::Create, "create-if-absent"), (PutMode::Update(stale), "compare-and-swap")]
        {
            if !self.refuses(&key, &bytes, mode).await? {
                return Err(Error::Invalid(format!(
                    "the store ignores preconditions: a {what} of {} succeeded when it should \
                     have failed, so rows could be lost; use a store that honours them",
                    self.url_of(&key)
                )));
            }
        }
        Ok(())
    }

    fn expect_zones(&self, key: &Path, recorded: &[u8], moved: &str) -> Result<()> {
        if recorded == moved.as_bytes() {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "the zones that this lake keeps elsewhere are {}, but the WEIR_ZONE_* variables name \
             {moved}; set them as for its other writers or, if you have moved a zone, delete {}",
            String::from_utf8_lossy(recorded),
            self.url_of(key)
        )))
    }

    async fn refuses(&self, key: &Path, bytes: &Bytes, mode: PutMode) -> Result<bool> {
        let mut attempts = 1;
        loop {
            match self.objects().put_opts(key, bytes.clone().into(), mode.clone().into()).await {
                Ok(_) => return Ok(false),
                Err(AlreadyExists { .. } | Precondition { .. }) => return Ok(true),
                Err(cause) if attempts == ATTEMPTS => return Err(self.failure("write", key, cause)),
                Err(_) => attempts += 1,
            }
        }
    }

    /// Races conditional writes in a scratch folder of `zone`, then lists and deletes what they
    /// wrote. Fails unless each race has exactly one winner.
    pub async fn probe_writes(&self, zone: &Path, random: u64) -> Result<()> {
        let folder = keys::write_probe(zone, random);
        let keys: Vec<Path> = (0..ROUNDS)
            .map(|round| keys::join(&folder, &round.to_string()))
            .collect::<Result<_>>()?;
        let raced = async {
            for key in &keys {
                self.race(key).await?;
            }
            self.expect_listed(&folder, &keys).await
        };
        let (raced, deleted) = (raced.await, self.delete(keys.clone()).await);
        raced.and(deleted)?;
        self.expect_listed(&folder, &[]).await
    }

    async fn race(&self, key: &Path) -> Result<()> {
        let offers = |verb| (0..RACERS).map(move |racer| Bytes::from(format!("{verb} {racer}")));
        let one = |what, winners| match winners {
            1 => Ok(()),
            _ => Err(Error::Invalid(format!(
                "{winners} of {RACERS} racing {what} of {} won, so rows could be lost; \
                 use a store whose conditional writes are atomic",
                self.url_of(key)
            ))),
        };
        let creates = try_join_all(offers("create").map(|bytes| self.create(key, bytes))).await?;
        one("creates", creates.iter().filter(|outcome| **outcome == Created::Won).count())?;
        let seen = self.get(key).await?.ok_or_else(|| self.lags(key))?;
        let swaps = try_join_all(offers("swap").map(|bytes| self.swap(key, &seen, bytes))).await?;
        one("swaps", swaps.iter().flatten().count())
    }

    async fn expect_listed(&self, folder: &Path, keys: &[Path]) -> Result<()> {
        let listed = self.list(folder).await?;
        let is_current = listed.iter().map(|object| &object.location).eq(keys);
        if is_current { Ok(()) } else { Err(self.lags(folder)) }
    }

    fn lags(&self, key: &Path) -> Error {
        Error::Invalid(format!(
            "the store does not show what was just done to {}; use one that is strongly \
             consistent, with no cache in front of it",
            self.url_of(key)
        ))
    }
}
