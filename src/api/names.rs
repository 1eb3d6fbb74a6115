//! Kubernetes' rules for object names, label keys and label values.

use crate::model::keys;

pub fn check_object_name(name: &str) -> Result<(), String> {
    if is_subdomain(name) {
        return Ok(());
    }
    Err(format!(
        "{name:?} is not a name; use up to 253 lower-case letters, digits, '-' and '.', starting and ending with a \
         letter or digit"
    ))
}

pub fn check_key(key: &str) -> Result<(), String> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    if prefix.is_none_or(is_subdomain) && is_word(name) {
        return Ok(());
    }
    Err(format!("{key:?} is not a key; write an optional domain and '/', then {WORD}"))
}

pub fn check_value(value: &str) -> Result<(), String> {
    if value.is_empty() || is_word(value) { Ok(()) } else { Err(format!("{value:?} is not a label value; use {WORD}")) }
}

/// A key that a pool may set as a label or name in a requirement.
pub fn check_pool_key(key: &str) -> Result<(), String> {
    check_key(key)?;
    let is_karpenters =
        key.split_once('/').is_some_and(|(domain, _)| domain == "karpenter.sh" || domain.ends_with(".karpenter.sh"));
    if key == keys::HOSTNAME || (is_karpenters && key != keys::CAPACITY_TYPE) {
        return Err(format!("{key} is reserved; use a key in a domain of your own"));
    }
    Ok(())
}

const WORD: &str = "up to 63 letters, digits, '-', '_' and '.', starting and ending with a letter or digit";

fn is_word(text: &str) -> bool {
    text.len() <= 63 && is_bounded(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253
        && text.split('.').all(|part| is_bounded(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-"))
}

/// Whether the text is of plain characters, with joiners anywhere but at its ends.
fn is_bounded(text: &str, is_plain: fn(char) -> bool, joiners: &str) -> bool {
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.chars().all(|c| is_plain(c) || joiners.contains(c))
}
