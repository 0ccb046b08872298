//! The most that something can cost, as the first thing that a person reads about it.

use crate::terms::{Cost, Fee, Money, grouped, listed};

/// Whether something can cost money, and how much. All of it is inert.
#[derive(Debug, Clone, PartialEq)]
pub struct Headline {
    /// We know that it costs nothing. Only then may a page show it as harmless.
    pub is_free: bool,
    pub title: &'static str,
    /// The big figure: the whole worst case, in each currency.
    pub amount: Option<String>,
    /// With an amount, the first continues it. The rest are sentences.
    pub lines: Vec<String>,
}

/// What a cost is the cost of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Grant,
    /// A new version of a grant, whose limits count what is already spent.
    Amendment,
    Operation,
}

impl Headline {
    pub fn of(cost: &Cost, subject: Subject) -> Self {
        let Cost {
            prices,
            fees,
            asked_about,
            opaque,
            unset,
            holds,
            effects,
        } = cost;
        let most = cost.most();
        let figure = most.as_deref().filter(|most| !most.is_empty() && !unset);
        let spends = *unset || prices.iter().any(|price| price.minor() > 0);
        let (is_free, title) = match &most {
            None if !unset => (false, "There is no limit to what this can cost"),
            _ if spends => (false, "This can spend your money"),
            _ if !fees.is_empty() => (false, "This can cost you money"),
            _ if !opaque.is_empty() => (false, "We cannot tell what this does or costs"),
            _ => (true, "This allows no spending"),
        };

        let mut lines = Vec::new();
        if *unset {
            lines.push("You set the most that it can cost, below.".to_owned());
        }
        if figure.is_some() {
            let scope = match subject {
                _ if !opaque.is_empty() => "at most, for the part that we can put a price on",
                Subject::Grant => "at most, with taxes and fees",
                Subject::Amendment => "at most in all, counting what is already spent",
                Subject::Operation if fees.is_empty() => "in all, with taxes and fees",
                Subject::Operation => "at most, with taxes and fees",
            };
            lines.push(scope.to_owned());
        }
        if spends && !fees.is_empty() && !unset {
            let prices = Cost {
                prices: prices.clone(),
                ..Cost::default()
            };
            let label = match subject {
                Subject::Grant | Subject::Amendment => "What it buys: up to",
                Subject::Operation => "Price:",
            };
            lines.extend(
                prices
                    .most()
                    .map(|sum| format!("{label} {}.", amounts(&sum))),
            );
        }
        lines.extend(fees.iter().map(|fee| fee_line(fee, subject)));
        if *holds && !spends {
            lines.push(
                match subject {
                    Subject::Grant | Subject::Amendment => {
                        "It can reserve something that has a price, but cannot buy it."
                    }
                    Subject::Operation => "This only reserves it. Its price is not charged.",
                }
                .to_owned(),
            );
        } else if is_free && *effects {
            lines.push("It can still change things, as set out below.".to_owned());
        }
        lines.extend(asked_about.iter().map(|label| {
            format!("{label}: if there is such a charge on top, you are asked first.")
        }));
        if !opaque.is_empty() {
            let actions = listed(opaque.iter().map(|label| format!("“{label}”")), "and");
            lines.push(format!(
                "What happens under {actions} is up to the service. It may change things or spend your money."
            ));
        }
        Self {
            is_free,
            title,
            amount: figure.map(amounts),
            lines,
        }
    }
}

/// `EUR 1,050.00 and AED 20.00`. Nothing is converted.
pub fn amounts(sums: &[Money]) -> String {
    listed(sums.iter().map(Money::to_string), "and")
}

fn fee_line(fee: &Fee, subject: Subject) -> String {
    let Fee {
        label,
        action,
        each,
        times,
    } = fee;
    match (each.as_deref().map(amounts), subject) {
        (None, Subject::Operation) => format!("{label}: the service does not say."),
        (Some(each), Subject::Operation) => format!("{label}: {each}."),
        (None, _) => format!("{label} on “{action}”: any amount."),
        (Some(each), _) if *times == 1 => format!("{label} on “{action}”: up to {each}."),
        (Some(each), _) => {
            format!(
                "{label} on “{action}”: up to {each} each time, {} times.",
                grouped(*times)
            )
        }
    }
}
