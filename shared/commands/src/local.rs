//! The files that some local paths come to, and the names that they have in a lake.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    fs,
    path::{self, Path, PathBuf},
};

use walkdir::WalkDir;
use weir_journal::layout::{self, MARKER, Part, Tables};
use weir_ledger::Landed;
use weir_store::{Error, Result, keys};

/// A local file that is to be landed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Local {
    /// Where it is.
    pub path: PathBuf,
    /// Its name in the lake, which its rows have in `_source`.
    pub name: String,
    /// The folder that it was found in, if it was not named itself.
    pub(crate) given: Option<PathBuf>,
    /// The folder whose files are one delivery with it, if there is one.
    pub(crate) whole: Option<PathBuf>,
}

impl Local {
    /// The files at `paths` and in the folders there, in order, but for hidden and temporary ones.
    pub fn find(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut found = paths.iter().map(|path| at(path)).collect::<Result<Vec<_>>>()?;
        let markers = found.iter().flatten().filter(|file| file.is_marker());
        let marked =
            markers.map(|marker| folder_of(&marker.path)).collect::<Result<BTreeSet<_>>>()?;
        for files in &mut found {
            close(files, &marked)?;
        }
        tell_apart(&mut found)?;
        let mut files: Vec<Self> = found.into_iter().flatten().collect();
        // Such a marker is made anew when its files have landed.
        let wholes: BTreeSet<_> = files
            .iter()
            .filter(|file| !file.is_marker())
            .filter_map(|file| file.whole.clone())
            .collect();
        files.retain(|file| {
            !file.is_marker() || !file.whole.as_ref().is_some_and(|it| wholes.contains(it))
        });
        for file in &mut files {
            file.whole.take_if(|whole| !wholes.contains(whole));
            file.name = spelled_for_any_store(&file.name);
            keys::parse(&file.name)?;
        }
        Ok(files)
    }

    /// Whether it is a `_SUCCESS` with none of its parts, which closes those that wait in landing.
    pub fn is_marker(&self) -> bool {
        layout::split(&self.name).1 == MARKER
    }

    /// Whether its name says nothing of what it holds, so that its folder's must.
    pub(crate) fn is_part(&self) -> bool {
        self.whole.is_some() || Part::named(&self.name).is_some()
    }
}

pub(crate) fn unreadable(path: &Path, cause: &dyn Display) -> Error {
    Error::Invalid(format!("cannot read {}: {cause}", path.display()))
}

/// The name of `path`, if it is a readable file and that name will do.
pub(crate) fn landing_name(path: &Path) -> Result<&str> {
    // The kind first, because opening a pipe waits for a writer.
    let kind = fs::metadata(path).map_err(|cause| unreadable(path, &cause))?;
    if kind.is_dir() {
        return Err(unreadable(path, &"it is a folder; name a file in it instead"));
    }
    if !kind.is_file() {
        return Err(unreadable(path, &"it is a pipe or a device; save its bytes in a file first"));
    }
    fs::File::open(path).map_err(|cause| unreadable(path, &cause))?;
    let name = text(path, path.file_name().unwrap_or_default().as_ref())?;
    keys::parse(name)?;
    if Landed::is_ignored(name) && name != MARKER {
        return Err(Error::Invalid(format!(
            "{name} looks like a hidden or temporary file, which Weir never takes; rename it"
        )));
    }
    Ok(name)
}

/// The name of a folder, or of the first above it that is no partition.
pub(crate) fn folder_name(folder: &Path) -> String {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let mut names = folder.iter().rev().map(|name| name.to_string_lossy());
    names.find(|name| !name.contains('=') && name != "/").unwrap_or_default().into_owned()
}

fn text<'p>(path: &Path, name: &'p Path) -> Result<&'p str> {
    name.to_str().ok_or_else(|| unreadable(path, &"its name is not UTF-8; rename it"))
}

fn absolute(path: &Path) -> Result<PathBuf> {
    path::absolute(path).map_err(|cause| unreadable(path, &cause))
}

fn folder_of(file: &Path) -> Result<PathBuf> {
    let file = absolute(file)?;
    file.parent().unwrap_or(&file).canonicalize().map_err(|cause| unreadable(&file, &cause))
}

/// The `key=value` folders that `folder` ends in, which its files keep.
fn partition_of(folder: &Path) -> String {
    let names =
        folder.iter().rev().map_while(|name| name.to_str().filter(|name| name.contains('=')));
    names.fold(String::new(), |below, name| format!("{name}/{below}"))
}

/// The file at `path`, or the files in that folder.
fn at(path: &Path) -> Result<Vec<Local>> {
    let local =
        |path: &Path, name, given| Local { path: path.to_owned(), name, given, whole: None };
    if !path.is_dir() {
        let name = landing_name(path)?;
        return Ok(vec![local(path, partition_of(&folder_of(path)?) + name, None)]);
    }
    let mut all = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name() {
        let entry = entry.map_err(|cause| unreadable(path, &cause))?;
        let name =
            entry.path().strip_prefix(path).unwrap_or(entry.path()).to_string_lossy().into_owned();
        all.extend((!entry.file_type().is_dir()).then(|| (name, entry.into_path())));
    }
    let folder = path.canonicalize().map_err(|cause| unreadable(path, &cause))?;
    let tables = Tables::among(all.iter().map(|(name, _)| &**name));
    if let Some(complaint) =
        tables.complaint(&path.display().to_string()).or_else(|| table_around(&folder))
    {
        return Err(Error::Invalid(complaint));
    }
    let (partition, mut files) = (partition_of(&folder), Vec::new());
    for (name, file) in
        all.iter().filter(|(name, _)| !Landed::is_ignored(name) || Landed::is_marker(name))
    {
        landing_name(file)?;
        text(file, file.strip_prefix(path).unwrap_or(file))?;
        files.push(local(file, format!("{partition}{name}"), Some(path.to_owned())));
    }
    if files.is_empty() {
        return Err(unreadable(path, &"it holds no file that is not hidden or temporary"));
    }
    Ok(files)
}

/// What is wrong with `folder`, if it is a partition of a table or the `data` of one.
fn table_around(folder: &Path) -> Option<String> {
    let is_inner = |it: &Path| it.ends_with("data") || !partition_of(it).is_empty();
    let root =
        folder.ancestors().find(|folder| !is_inner(folder)).filter(|root| *root != folder)?;
    let logs = Tables::logs_above(".parquet").into_iter().flat_map(|log| {
        let entries = fs::read_dir(root.join(&log)).into_iter().flatten().flatten();
        entries.map(move |entry| format!("{log}/{}", entry.file_name().display()))
    });
    Tables::among(logs.collect::<Vec<_>>().iter().map(String::as_str))
        .complaint(&root.display().to_string())
}

/// Says which of the `files` of one path are a delivery together: those below one of the `marked`
/// folders, and those of an output whose tool writes no marker.
fn close(files: &mut [Local], marked: &BTreeSet<PathBuf>) -> Result<()> {
    let is_unfinished = files.iter().any(|file| Part::named(&file.name) == Some(Part::Marked));
    for file in files {
        let folder = folder_of(&file.path)?;
        file.whole = folder.ancestors().find(|folder| marked.contains(*folder)).map(Path::to_owned);
        let is_output =
            Part::named(&file.name).is_some() || layout::split(&file.name).0.contains('=');
        if file.whole.is_none() && file.given.is_some() && is_output && !is_unfinished {
            file.whole =
                folder.ancestors().find(|it| partition_of(it).is_empty()).map(Path::to_owned);
        }
    }
    Ok(())
}

/// Where different files of several paths have one name, puts before it the folders that differ.
fn tell_apart(found: &mut [Vec<Local>]) -> Result<()> {
    let mut namesakes = BTreeMap::<&str, BTreeMap<PathBuf, Vec<usize>>>::new();
    for (place, files) in found.iter().enumerate() {
        for file in files.iter().filter(|file| !file.is_marker()) {
            namesakes.entry(&file.name).or_default().entry(root_of(file)?).or_default().push(place);
        }
    }
    let clashing = namesakes.into_values().filter(|roots| roots.len() > 1).flatten();
    let roots: BTreeMap<usize, PathBuf> = clashing
        .flat_map(|(root, places)| places.into_iter().map(move |it| (it, root.clone())))
        .collect();
    let Some(first) = roots.values().next() else { return Ok(()) };
    let shared = first.ancestors().find(|above| roots.values().all(|root| root.starts_with(above)));
    for (place, root) in &roots {
        let above = text(root, root.strip_prefix(shared.unwrap_or(root)).unwrap_or(root))?;
        if Landed::is_ignored(above) {
            return Err(unreadable(
                root,
                &"only a hidden or temporary folder tells its files from others of their names; \
                  rename it",
            ));
        }
        for file in found[*place].iter_mut().filter(|_| !above.is_empty()) {
            file.name = format!("{above}/{}", file.name);
        }
    }
    Ok(())
}

/// The folder that a file's name is counted from.
fn root_of(file: &Local) -> Result<PathBuf> {
    let given = file.given.as_ref().and_then(|given| given.canonicalize().ok());
    let folder = given.map_or_else(|| folder_of(&file.path), Ok)?;
    Ok(folder.ancestors().find(|it| partition_of(it).is_empty()).unwrap_or(&folder).to_owned())
}

/// Azure drops a dot that ends a folder's name, which in a `key=value` folder would change a value.
fn spelled_for_any_store(name: &str) -> String {
    let spelled = |segment: &str| match segment.strip_suffix("./").filter(|it| it.contains('=')) {
        Some(start) => format!("{start}%2E/"),
        None => segment.to_owned(),
    };
    name.split_inclusive('/').map(spelled).collect()
}
