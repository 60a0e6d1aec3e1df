//! Whether a delivery is approved or held. Nothing here reads or writes.

use std::collections::BTreeMap;

use weir_commit::{Account, Fate};
use weir_dataset::{Definition, Otherwise};
use weir_journal::{DeliveryDecisions, Hold};
use weir_ledger::{FAILED, RENUMBERED, Scope, Staged};

/// How a delivery is let through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Release {
    /// With all that was staged.
    AsStaged,
    /// With none of it, and its rows counted as withdrawn.
    Withdrawn,
    /// With none of it: see [`Fate::Deferred`].
    Deferred,
}

impl Release {
    /// What is to be committed of `staged`.
    pub(crate) fn apply(self, staged: &Staged) -> Staged {
        let account = match self {
            Self::AsStaged => return staged.clone(),
            Self::Withdrawn => staged.account.withdrawn(),
            Self::Deferred => Account::without_rows(Fate::Deferred, staged.account.files),
        };
        let bare = Staged::bare(staged.operation, account, Scope::Nothing);
        Staged { detected: staged.detected.clone(), place: staged.place, ..bare }
    }
}

/// What decisions have settled of a load already, whatever its rows are.
pub(crate) fn settled(decided: &DeliveryDecisions, replaces_any: bool) -> Option<Release> {
    if decided.replacing {
        Some(Release::Deferred)
    } else {
        // Loaded, it would stand beside what it was to replace, until its withdrawal
        // is carried out.
        (decided.rejected || (decided.withdrawn && replaces_any)).then_some(Release::Withdrawn)
    }
}

/// The hold of a load that the validator could not do, for a fault that is not the file's.
pub(crate) fn fault(fate: &Fate) -> Option<Hold> {
    match fate {
        Fate::Refused(why) if why.code == RENUMBERED => Some(Hold::Renumbered),
        Fate::Refused(why) if why.code == FAILED => Some(Hold::Failed),
        _ => None,
    }
}

/// What only an approval can lift, given how many rows broke each rule that warns or holds.
pub(crate) fn needs_approval(
    definition: &Definition,
    warnings: &BTreeMap<String, u64>,
) -> Option<Hold> {
    let mut holding = definition.rules.iter().filter(|rule| rule.otherwise == Otherwise::Hold);
    let broken = holding.find_map(|rule| {
        Some(Hold::Rule { rule: rule.name.clone(), rows: *warnings.get(&rule.name)? })
    });
    broken.or((definition.approval == weir_dataset::Approval::Manual).then_some(Hold::Approval))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decisions_settle_a_load_only_where_loading_it_would_differ() {
        let decided = |replacing, withdrawn, rejected| DeliveryDecisions {
            replacing,
            withdrawn,
            rejected,
            ..DeliveryDecisions::default()
        };
        for (decided, replaces_any, expected) in [
            (decided(false, false, false), true, None),
            (decided(false, true, false), false, None),
            (decided(false, true, false), true, Some(Release::Withdrawn)),
            (decided(false, true, true), false, Some(Release::Withdrawn)),
            (decided(true, true, false), true, Some(Release::Deferred)),
        ] {
            assert_eq!(settled(&decided, replaces_any), expected, "{decided:?}");
        }
    }

    #[test]
    fn a_rule_that_holds_is_named_before_manual_approval() {
        let text = "name: t\ncolumns: [{name: n, type: int64}]\nrules: [{name: big, check: n < 9, \
                    else: hold}]";
        let [auto, manual] = ["", "\napproval: manual"]
            .map(|more| Definition::parse(&format!("{text}{more}")).unwrap());
        let (broken, rule) =
            ([("big".to_owned(), 2)].into(), Hold::Rule { rule: "big".into(), rows: 2 });
        assert_eq!(needs_approval(&auto, &BTreeMap::new()), None);
        assert_eq!(needs_approval(&manual, &BTreeMap::new()), Some(Hold::Approval));
        assert_eq!(needs_approval(&manual, &broken), Some(rule));
    }
}
