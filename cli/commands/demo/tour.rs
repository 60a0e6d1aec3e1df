//! The demo's folder, and how each step is done and shown.

use std::{
    env, fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use console::style;
use weir_bus::Bus;
use weir_commands::{Asker, Commands, DatasetFile, Waiting};
use weir_dataset::DatasetName;
use weir_store::IfAbsent;
use weir_worker::Settings;

use crate::{
    commands::{gold, services, sql, web},
    context::Globals,
    output::{heading, print},
};

const FOLDER: &str = "weir-demo";

/// Where in the folder the files are that the demo hands to its lake.
const SAMPLES: &str = "samples";

pub(super) struct Tour {
    folder: PathBuf,
    commands: Commands,
    bus: Arc<dyn Bus>,
    steps: u32,
    is_silent: bool,
}

impl Tour {
    /// Makes an empty lake, which no broker hears of.
    pub(super) fn begin(globals: &Globals) -> Result<Self> {
        let folder = unused_folder(globals.lake.as_deref());
        let lake = Some(folder.display().to_string());
        let datasets = Globals { lake, ..globals.clone() }.datasets(IfAbsent::Create)?;
        let bus = weir_bus::in_process();
        let commands = Commands::new(datasets, bus.clone());
        let tour = Self { folder, commands, bus, steps: 0, is_silent: globals.json };
        tour.say(format!("This demo makes a small lake in {}.", tour.folder.display()))?;
        Ok(tour)
    }

    pub(super) fn commands(&self) -> &Commands {
        &self.commands
    }

    pub(super) fn step(&mut self, title: &str) -> Result<()> {
        self.steps += 1;
        self.say(format!("\n{}", heading(format!("{}. {title}", self.steps))))
    }

    /// Shows a command as one would type it, and what it printed.
    pub(super) fn show(&self, command: &str, output: &str) -> Result<()> {
        self.say(format!("{}\n{output}", style(format!("$ weir {command}")).cyan()))
    }

    /// Writes a sample file, and gives its path.
    pub(super) fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let samples = self.folder.join(SAMPLES);
        let path = samples.join(name);
        fs::create_dir_all(samples)
            .and_then(|()| fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    pub(super) async fn apply(&self, name: &str, text: &str) -> Result<()> {
        let path = self.write(name, text)?;
        let file = DatasetFile { label: path.display().to_string(), text: text.to_owned() };
        self.commands.apply(&[file], &asker()).await?;
        self.show(&format!("apply {}", quoted(&path)), "")
    }

    /// Lands files, each given as its name and its text.
    pub(super) async fn put(
        &self,
        dataset: &DatasetName,
        files: impl IntoIterator<Item = (String, String)>,
    ) -> Result<()> {
        let (names, texts): (Vec<_>, Vec<_>) = files.into_iter().unzip();
        let paths = names.iter().zip(&texts).map(|(name, text)| self.write(name, text));
        self.commands.put(dataset, &paths.collect::<Result<Vec<_>>>()?).await?;
        let samples = quoted(&self.folder.join(SAMPLES));
        self.show(&format!("put {dataset} {samples}/{{{}}}", names.join(",")), "")
    }

    /// Shows the run that a gold dataset holds, and approves it.
    pub(super) async fn approve(&self, dataset: &DatasetName) -> Result<()> {
        let diff = self.commands.reports().diff(dataset, usize::MAX).await?;
        self.show(&format!("diff {dataset}"), &gold::diff(&diff))?;
        self.commands.approve(dataset, &Waiting::All, &asker()).await?;
        self.show(&format!("approve {dataset}"), "")
    }

    pub(super) async fn up(&self) -> Result<()> {
        self.show("up --until-idle", "")?;
        services::until_idle(self.commands.datasets(), &self.bus, Settings::default()).await
    }

    pub(super) async fn sql(&self, query: &str) -> Result<()> {
        let answer = weir_query::Sql::new(self.commands.datasets()).query(query).await?;
        self.show(&format!("sql \"{query}\""), &sql::table(answer).await?)
    }

    /// Suggests commands, spelled so that they work however this one was started.
    pub(super) fn end(&self, commands: &[String]) -> Result<()> {
        let weir = quoted(env::args_os().next().unwrap_or_else(|| "weir".into()).as_ref());
        let lines: String = commands.iter().map(|next| format!("  {weir} {next}\n")).collect();
        let title = heading("The lake is yours. Load another day, and look around");
        let (lake, address) = (quoted(&self.folder), web::DEFAULT_ADDRESS);
        self.say(format!("\n{title}\n  export WEIR_LAKE={lake}\n{lines}"))?;
        let title =
            heading(format!("Or start the console, and open http://{address} in a browser"));
        self.say(format!("\n{title}\n  {weir} up --lake {lake} --listen {address}\n"))
    }

    fn say(&self, text: String) -> Result<()> {
        if self.is_silent { Ok(()) } else { print(text) }
    }
}

fn asker() -> Asker {
    Asker { by: "demo".into(), reason: None, dry_run: false }
}

/// `named` may come from `WEIR_LAKE` and be somebody's real lake, so only an empty folder will do.
fn unused_folder(named: Option<&str>) -> PathBuf {
    // A folder that cannot be read for another reason is tried, so that the reason is reported.
    let is_unused = |folder: &PathBuf| match fs::read_dir(folder) {
        Ok(mut entries) => entries.next().is_none(),
        Err(error) => error.kind() != ErrorKind::NotADirectory,
    };
    let named = named.filter(|lake| !lake.is_empty() && !lake.contains("://")).map(str::to_owned);
    let numbered = (2..u32::MAX).map(|n| format!("{FOLDER}-{n}"));
    let candidates = named.into_iter().chain([FOLDER.to_owned()]).chain(numbered);
    candidates.map(PathBuf::from).find(is_unused).unwrap_or_default()
}

/// A path as one word of a shell.
pub(super) fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    if path.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter)) {
        path.into_owned()
    } else {
        format!("'{}'", path.replace('\'', r"'\''"))
    }
}
