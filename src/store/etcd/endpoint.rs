//! The address of one member, from the ways in which people type it.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr},
};

use anyhow::{Context, bail, ensure};
use http::uri::Authority;

use crate::tidy::tidy;

const DEFAULT_PORT: u16 = 2379;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub tls: bool,
    host: String,
    port: u16,
}

impl Endpoint {
    /// Endpoints without a scheme use TLS if `has_tls_files`, or if another says `https`.
    pub fn parse_all(lists: &[String], has_tls_files: bool) -> anyhow::Result<Vec<Self>> {
        let list = lists.join(",").to_ascii_lowercase();
        // Checked first, because the other errors quote what was typed.
        ensure!(!list.contains('@'), "--endpoints takes no credentials; give them with --user");
        let tls = has_tls_files || list.contains("https://");
        let mut endpoints = Vec::new();
        for text in items(&list) {
            let endpoint = Self::parse(text, tls)
                .with_context(|| format!("invalid {text:?} in --endpoints"))?;
            if !endpoints.contains(&endpoint) {
                endpoints.push(endpoint);
            }
        }
        ensure!(!endpoints.is_empty(), "--endpoints is empty; give etcd's address as host:2379");
        Ok(endpoints)
    }

    /// The name or address that a certificate must bear.
    pub fn host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host().parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    fn parse(text: &str, tls: bool) -> anyhow::Result<Self> {
        let address = match text.split_once("://") {
            Some(("http", _)) if tls => {
                bail!("it is not encrypted, but a TLS flag or another endpoint asks for https")
            }
            Some(("http" | "https", address)) => address,
            Some(_) => bail!("the scheme must be http or https"),
            None => text,
        };
        let authority = address.trim_end_matches('/').parse::<Authority>().ok();
        let authority =
            authority.filter(|it| !it.host().is_empty()).context("expected host:port")?;
        let port = match authority.port_u16() {
            Some(port @ 1..) => port,
            _ if authority.as_str() == authority.host() => DEFAULT_PORT,
            _ => bail!("the port must be from 1 to 65535"),
        };
        Ok(Self { tls, host: authority.host().to_owned(), port })
    }
}

/// Also of a list as YAML or JSON would write it: `[a:1 b:2]` or `["a:1","b:2"]`.
fn items(list: &str) -> impl Iterator<Item = &str> {
    let list = tidy(list);
    let inner = list.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    // Brackets also stand around an IPv6 address.
    let is_list =
        |inner: &&str| inner.split(']').next().unwrap_or(inner).parse::<Ipv6Addr>().is_err();
    let list = inner.filter(is_list).unwrap_or(list);
    list.split(',').flat_map(str::split_whitespace).map(tidy).filter(|item| !item.is_empty())
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "https" } else { "http" };
        write!(formatter, "{scheme}://{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(list: &str, has_tls_files: bool) -> Result<String, String> {
        match Endpoint::parse_all(&[list.into()], has_tls_files) {
            Ok(all) => Ok(all.iter().map(Endpoint::to_string).collect::<Vec<_>>().join(" ")),
            Err(error) => Err(format!("{error:#}")),
        }
    }

    #[test]
    fn endpoints_are_accepted_as_people_type_them() {
        for (typed, has_tls_files, meant) in [
            ("a:1", false, "http://a:1"),
            ("a:1", true, "https://a:1"),
            ("etcd", false, "http://etcd:2379"),
            (" HTTP://A:1/ , b:2,", false, "http://a:1 http://b:2"),
            ("a:1\nb:2 a:1", false, "http://a:1 http://b:2"),
            ("https://a:1,b:2", false, "https://a:1 https://b:2"),
            ("[a:1 b:2]", false, "http://a:1 http://b:2"),
            ("[\"a:1\", \"[::1]:2\"]", false, "http://a:1 http://[::1]:2"),
            ("[::1]", false, "http://[::1]:2379"),
            ("[::1]:1,[::1]", false, "http://[::1]:1 http://[::1]:2379"),
        ] {
            assert_eq!(parse(typed, has_tls_files).as_deref(), Ok(meant));
        }
    }

    #[test]
    fn a_bad_endpoint_is_refused_with_the_cause() {
        for (typed, cause) in [
            (" , ", "is empty"),
            ("a:99999", "the port"),
            ("a:0", "the port"),
            (":2379", "expected host:port"),
            ("http://a:1/v3", "expected host:port"),
            ("unix:///etcd.sock", "the scheme"),
            ("http://a:1,https://b:1", "not encrypted"),
            ("http://me:secret@a:1", "--user"),
        ] {
            let error = parse(typed, false).unwrap_err();
            assert!(error.contains(cause) && !error.contains("secret"), "{typed}: {error}");
        }
    }
}
