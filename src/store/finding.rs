//! What a check of a store has found.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What was checked, such as `quota` or an endpoint.
    pub subject: String,
    pub severity: Severity,
    /// What was seen.
    pub detail: String,
    /// What to do about it. Empty if all is well.
    pub fix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Ok,
    /// Locks work, but are at risk.
    Warning,
    /// Something is broken.
    Error,
}

impl Finding {
    pub fn ok(subject: &str, detail: impl Into<String>) -> Self {
        Self::new(Severity::Ok, subject, detail.into(), String::new())
    }

    pub fn warning(subject: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Warning, subject, detail.into(), fix.into())
    }

    pub fn error(subject: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Error, subject, detail.into(), fix.into())
    }

    fn new(severity: Severity, subject: &str, detail: String, fix: String) -> Self {
        Self { subject: subject.to_owned(), severity, detail, fix }
    }
}
