//! One line of a script: words in order, then flags and `name=value` settings in any order.

use std::{str::FromStr, time::Duration};

use anyhow::{Context, Result, ensure};

pub struct Line<'a>(Vec<&'a str>);

impl<'a> Line<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.split_whitespace().collect())
    }

    pub fn word(&mut self, what: &str) -> Result<&'a str> {
        ensure!(!self.0.is_empty(), "{what} is missing");
        Ok(self.0.remove(0))
    }

    /// One word, split at its commas.
    pub fn list(&mut self, what: &str) -> Result<Vec<&'a str>> {
        Ok(self.word(what)?.split(',').collect())
    }

    pub fn rest(&mut self) -> String {
        std::mem::take(&mut self.0).join(" ")
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.0.extract_if(.., |word| *word == name).count() > 0
    }

    pub fn setting<T>(&mut self, name: &str) -> Result<Option<T>>
    where
        T: FromStr<Err: std::error::Error + Send + Sync + 'static>,
    {
        let prefix = format!("{name}=");
        let word = self.0.extract_if(.., |word| word.starts_with(&prefix)).next();
        word.map(|word| word[prefix.len()..].parse().context(word.to_owned())).transpose()
    }

    pub fn duration(&mut self, name: &str) -> Result<Option<Duration>> {
        Ok(self.setting::<humantime::Duration>(name)?.map(Into::into))
    }

    pub fn finish(mut self) -> Result<()> {
        ensure!(self.0.is_empty(), "the command has no use for: {}", self.rest());
        Ok(())
    }
}
