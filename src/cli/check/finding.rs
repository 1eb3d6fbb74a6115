//! One thing that `check` has to say about the input.

use std::fmt::Display;

use serde::Serialize;

use crate::cluster::{Document, Origin, Problem};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// The stable word for each kind of finding. docs/check.md lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Code {
    Unreadable,
    Invalid,
    UnknownField,
    Duplicate,
    NothingToCheck,
    AlwaysBlocked,
    NoLimit,
    NeverActive,
    GraceOverridesProtection,
    ShortExpiry,
    DeadlineComesFirst,
    NoInstanceType,
    MissingNodeClass,
    SuspectLimit,
    SuspectRequest,
    OverlayConflict,
    UnresolvedBuffer,
    MisspeltLabel,
    MisspeltAnnotation,
    MisplacedAnnotation,
    PodDisruptionBudgetNeverAllows,
    SeveralPodDisruptionBudgets,
    FilterDisabled,
    UnmodelledProfile,
}

impl Code {
    pub fn severity(self) -> Severity {
        if matches!(self, Self::Unreadable | Self::Invalid) { Severity::Error } else { Severity::Warning }
    }
}

pub struct Finding {
    pub code: Code,
    pub origin: Origin,
    /// Its kind and name.
    pub object: Option<String>,
    pub field: Option<String>,
    pub message: String,
}

#[derive(Default)]
pub struct Findings(Vec<Finding>);

impl Findings {
    /// `field` is empty for the object as a whole.
    pub fn add(&mut self, code: Code, document: &Document, field: impl Display, message: impl Display) {
        let field = field.to_string();
        self.0.push(Finding {
            code,
            origin: document.origin_of(&field),
            object: Some(document.title()),
            field: Some(field).filter(|field| !field.is_empty()),
            message: message.to_string(),
        });
    }

    /// For a problem whose message already names the object and the field, if it has them.
    pub fn add_problem(&mut self, code: Code, Problem { origin, message }: Problem) {
        self.0.push(Finding { code, origin, object: None, field: None, message });
    }

    /// Into the order of the input.
    pub fn sort(&mut self) {
        self.0.sort_by(|a, b| a.origin.cmp(&b.origin));
    }

    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.0.iter()
    }

    pub fn of(&self, severity: Severity) -> impl Iterator<Item = &Finding> {
        self.iter().filter(move |finding| finding.code.severity() == severity)
    }
}
