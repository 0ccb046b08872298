//! Short ways to write what a service tells the gate.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::wire::{Amount, DeclaredData, Operation, Outcome, OutcomeState};

impl Operation {
    /// An action of a type, with no facts yet.
    ///
    /// ```
    /// use mandated::client::{Amount, Operation};
    ///
    /// let order = Operation::new("supply_order", "order")
    ///     .fact("categories", ["paper", "toner"])
    ///     .fact("total", Amount::new("EUR", "84.50"))
    ///     .discloses(&["office.address"]);
    /// assert_eq!(order.facts["total"]["amount"], "84.50");
    /// ```
    pub fn new(type_name: impl Into<String>, action: impl Into<String>) -> Self {
        Self {
            type_name: type_name.into(),
            id: None,
            action: action.into(),
            facts: Map::new(),
            data: DeclaredData::default(),
            reverses: None,
        }
    }

    /// States a fact. Take it from your own records, never from the agent's word.
    pub fn fact(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.facts.insert(name.into(), value.into());
        self
    }

    /// States the categories of data that the service receives. Every effect must, even if none.
    pub fn discloses(mut self, categories: &[&str]) -> Self {
        self.data.disclose = Some(owned(categories));
        self
    }

    /// States the categories of data that the agent gets to read.
    pub fn reads(mut self, categories: &[&str]) -> Self {
        self.data.read = Some(owned(categories));
        self
    }

    /// States the categories of data that the operation makes use of.
    pub fn uses(mut self, categories: &[&str]) -> Self {
        self.data.used = Some(owned(categories));
        self
    }

    /// Names the confirmed attempt that this operation undoes.
    pub fn reversing(mut self, attempt_id: impl Into<String>) -> Self {
        self.reverses = Some(attempt_id.into());
        self
    }
}

impl Outcome {
    /// It happened, and the service knows it as `reference`.
    pub fn confirmed(reference: impl Into<String>) -> Self {
        Self {
            reference: Some(reference.into()),
            ..OutcomeState::Confirmed.into()
        }
    }

    /// It certainly did not happen. This frees the allowance.
    pub fn failed() -> Self {
        OutcomeState::Failed.into()
    }

    /// It may have happened, as after a timeout. This blocks the entry until you report again.
    pub fn unknown() -> Self {
        OutcomeState::Unknown.into()
    }

    /// What was really charged, if not the price that the gate saw.
    pub fn charged(self, total: Amount) -> Self {
        Self {
            total: Some(total),
            ..self
        }
    }

    /// Until when it can be undone.
    pub fn reversible_until(self, time: Timestamp) -> Self {
        Self {
            reversible_until: Some(time),
            ..self
        }
    }
}

impl From<OutcomeState> for Outcome {
    fn from(state: OutcomeState) -> Self {
        Self {
            state,
            reference: None,
            total: None,
            reversible_until: None,
        }
    }
}

impl Amount {
    /// Such as `Amount::new("EUR", "350.00")`.
    pub fn new(currency: impl Into<String>, amount: impl Into<String>) -> Self {
        Self {
            currency: currency.into(),
            amount: amount.into(),
        }
    }
}

impl From<Amount> for Value {
    fn from(amount: Amount) -> Self {
        json!(amount)
    }
}

pub(super) fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}
