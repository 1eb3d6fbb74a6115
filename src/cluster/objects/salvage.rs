//! Reads as much of an object as can be read.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

use super::value_of;

/// Each try reads the whole object again.
const MAX_BAD_FIELDS: usize = 64;

/// The object without the fields that cannot be read, and a sentence that names the first of those.
pub fn parse<T: DeserializeOwned + Default>(json: &str) -> (T, Option<String>) {
    if let Ok(whole) = serde_json::from_str(json) {
        return (whole, None);
    }
    let (mut value, mut fault) = (value_of(json), None);
    for tries in 1.. {
        let error = match serde_path_to_error::deserialize(&value) {
            Ok(rest) => return (rest, fault),
            Err(error) => error,
        };
        fault.get_or_insert_with(|| format!("{}: {}", error.path(), in_words(error.inner())));
        // Past the limit whole lists go, so that what remains, such as a pod's node, is still read.
        let depth = if tries < MAX_BAD_FIELDS { usize::MAX } else { 2 };
        if tries > 2 * MAX_BAD_FIELDS || remove(&mut value, error.path(), depth).is_none() {
            break;
        }
    }
    (T::default(), fault)
}

/// The error with Rust's names of number types put into words.
fn in_words(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let Some((found, expected)) = text.rsplit_once(", expected ") else { return text };
    let expected = match expected {
        "i32" | "i64" => "a whole number, without quotes",
        "u32" => "a whole number from 0 up, without quotes",
        "a nonzero u32" => "a whole number from 1 up, without quotes",
        "u16" => "a port from 0 to 65535, without quotes",
        "u8" => "a weight from 1 to 100, without quotes",
        other => other,
    };
    format!("{found}, expected {expected}")
}

/// Removes what the first `depth` steps of the path name.
fn remove(mut value: &mut Value, path: &Path, depth: usize) -> Option<Value> {
    let mut steps = path.iter().take(depth);
    let last = steps.next_back()?;
    for step in steps {
        value = match step {
            Segment::Seq { index } => value.get_mut(index)?,
            Segment::Map { key } | Segment::Enum { variant: key } => value.get_mut(key)?,
            Segment::Unknown => return None,
        };
    }
    match (value, last) {
        (Value::Array(items), Segment::Seq { index }) if *index < items.len() => Some(items.remove(*index)),
        (Value::Object(fields), Segment::Map { key } | Segment::Enum { variant: key }) => fields.remove(key),
        _ => None,
    }
}
