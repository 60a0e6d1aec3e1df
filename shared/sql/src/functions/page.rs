//! Writes `docs/functions.md` from the functions that a session has.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
};

use datafusion::{logical_expr::Documentation, prelude::SessionConfig};

use super::{all, macros::MACROS, name_in};

const OPENING: &str = "\
# Functions

```sql
SELECT year(ordered_at), max_by(id, total), sum(cardinality(lines)) FROM shop.orders GROUP BY 1
```

These are all the functions of [Weir's SQL](sql.md). This page is generated from the code.

## Weir's own

| Function | Gives |
|---|---|
";

const OTHERS: &str = "
## DataFusion's

[DataFusion's manual](https://datafusion.apache.org/user-guide/sql/) describes each of these.

| Kind | Functions |
|---|---|
";

fn page() -> String {
    let own = MACROS.iter().map(|(usage, gives, _)| (*usage, *gives));
    let own: Vec<_> = own.chain(all().iter().map(|it| (it.usage, it.gives))).collect();
    let (state, mut kinds) = (crate::session(SessionConfig::new()).build(), BTreeMap::new());
    let mut add = |name: &str, about: Option<&Documentation>| {
        if let Some(about) = about.filter(|_| own.iter().all(|it| name_in(it.0) != name)) {
            let kind = about.doc_section.label.trim_end_matches(" Functions");
            let kind = if kind == "General" { "Aggregate" } else { kind };
            kinds.entry(kind).or_insert_with(BTreeSet::new).insert(format!("`{name}`"));
        }
    };
    state.scalar_functions().values().for_each(|it| add(it.name(), it.documentation()));
    state.higher_order_functions().values().for_each(|it| add(it.name(), it.documentation()));
    state.aggregate_functions().values().for_each(|it| add(it.name(), it.documentation()));
    state.window_functions().values().for_each(|it| add(it.name(), it.documentation()));
    kinds.insert("Tables", state.table_functions().keys().map(|it| format!("`{it}`")).collect());

    let own = own.iter().map(|(usage, gives)| format!("| `{usage}` | {gives} |\n"));
    let kinds = kinds
        .into_iter()
        .map(|(kind, names)| format!("| {kind} | {} |\n", Vec::from_iter(names).join(", ")));
    [OPENING.into()].into_iter().chain(own).chain([OTHERS.into()]).chain(kinds).collect()
}

#[test]
fn the_published_page_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/functions.md");
    if env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(path, page()).unwrap();
    }
    let published = fs::read_to_string(path).unwrap();
    assert!(published == page(), "run this test with UPDATE_SCHEMA=1 to rewrite {path}");
}
