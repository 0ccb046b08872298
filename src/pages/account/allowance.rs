//! What a grant has used, and what is left.

use crate::grant::Chain;
use crate::terms::Money;

/// One limit of one entry.
pub struct Used {
    pub label: String,
    /// `EUR 990.00 of EUR 1,050.00`.
    pub words: String,
    pub left: String,
    pub value: u64,
    pub most: u64,
    pub is_money: bool,
}

/// What happened and what may have happened both count, as they do at the gate.
pub fn used(chain: &Chain) -> Vec<Used> {
    let entries = &chain.root().node.entries;
    let mut all = Vec::new();
    for entry in entries {
        let (tally, limits, ty) = (
            chain.root().ledger.of(entry.id()),
            entry.limits(),
            entry.ty(),
        );
        let label = |what: &str| match entries.len() {
            1 => what.to_owned(),
            _ => format!("{}: {what}", ty.label()),
        };
        let count = |what: &str, value: u64, most: u64| Used {
            label: label(what),
            words: format!("{value} of {most}"),
            left: format!("{} left", most.saturating_sub(value)),
            value,
            most,
            is_money: false,
        };
        let actions = || {
            ty.actions()
                .iter()
                .filter(|action| entry.has_action(&action.name))
        };
        if let Some(total) = limits
            .total
            .filter(|_| tally.spent > 0 || actions().any(|action| action.priced))
        {
            let amount = |minor| Money::new(total.currency(), minor);
            all.push(Used {
                words: format!("{} of {total}", amount(tally.spent)),
                left: format!("{} left", amount((total.minor() - tally.spent).max(0))),
                is_money: true,
                ..count(
                    "Spent or reserved",
                    tally.spent.unsigned_abs(),
                    total.minor().unsigned_abs(),
                )
            });
        }
        all.extend(actions().filter_map(|action| {
            Some(count(
                &action.label,
                tally.held(&action.name),
                *limits.count.get(&action.name)?,
            ))
        }));
        all.extend(
            limits
                .attempts
                .map(|most| count("Tries", tally.attempts, most)),
        );
        all.extend(
            limits
                .calls
                .map(|most| count("Requests", tally.calls, most)),
        );
    }
    all
}
