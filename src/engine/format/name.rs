use std::str::FromStr;

pub const MAX_NAME_BYTES: usize = 512;
/// The most names that one call takes together.
pub const MAX_NAMES: usize = 16;

/// The name of a lock or an election.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LockName(Box<str>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("must not be empty")]
    Empty,
    #[error("has {bytes} bytes, and the most is {MAX_NAME_BYTES}")]
    TooLong { bytes: usize },
    #[error("must not contain control characters")]
    Control,
}

impl LockName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for LockName {
    type Err = NameError;

    fn from_str(raw: &str) -> Result<Self, NameError> {
        if raw.is_empty() {
            Err(NameError::Empty)
        } else if raw.len() > MAX_NAME_BYTES {
            Err(NameError::TooLong { bytes: raw.len() })
        } else if raw.chars().any(char::is_control) {
            Err(NameError::Control)
        } else {
            Ok(Self(raw.into()))
        }
    }
}
