//! Errors that name a field.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {cause}")]
pub struct FieldError {
    /// From the object's root, as in `spec.disruption.budgets[0].nodes`.
    pub path: String,
    pub cause: String,
}

impl FieldError {
    pub fn new(path: impl Display, cause: impl Display) -> Self {
        Self { path: path.to_string(), cause: cause.to_string() }
    }
}

/// Names the field that an error is about.
pub trait AtField<T> {
    fn at(self, path: impl Display) -> Result<T, FieldError>;
}

impl<T, E: Display> AtField<T> for Result<T, E> {
    fn at(self, path: impl Display) -> Result<T, FieldError> {
        self.map_err(|cause| FieldError::new(path, cause))
    }
}

/// The typed form of the value found at `path`, or the default where there is none.
pub fn typed<T: DeserializeOwned + Default>(value: &Value, path: &str) -> Result<T, FieldError> {
    if value.is_null() {
        return Ok(T::default());
    }
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().iter().next() {
        Some(_) => FieldError::new(format_args!("{path}.{}", error.path()), error.inner()),
        None => FieldError::new(path, error.inner()),
    })
}

/// Collects an object's errors while the rest of it is read.
#[derive(Default)]
pub struct Faults(Vec<FieldError>);

impl Faults {
    pub fn note<T>(&mut self, result: Result<T, FieldError>) -> Option<T> {
        result.map_err(|error| self.0.push(error)).ok()
    }

    pub fn first(&self) -> Option<String> {
        self.0.first().map(FieldError::to_string)
    }

    pub fn all(self) -> Vec<FieldError> {
        self.0
    }
}

impl Extend<FieldError> for Faults {
    fn extend<I: IntoIterator<Item = FieldError>>(&mut self, errors: I) {
        self.0.extend(errors);
    }
}
