//! The parameters in the page's address. People edit and cut those, so none can be an error.

use std::collections::HashMap;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Address(HashMap<String, String>);

impl Address {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|text| !text.is_empty())
    }

    pub fn page(&self) -> usize {
        self.get("page").and_then(|page| page.parse().ok()).unwrap_or(1)
    }
}
