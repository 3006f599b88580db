//! The calls of history files, packed so that they take a fraction of the files' size.

use std::{io, iter, mem, path::PathBuf};

use crate::viewers::history::{Archive, Call, Gap};

const MAX_BYTES: usize = 1 << 30;

pub struct Files {
    packed: Vec<u8>,
    pub gaps: Vec<Gap>,
    /// From the first call to the last.
    pub extent: (u64, u64),
    /// What each file had, and whether that may make an answer wrong.
    pub inputs: Vec<(String, bool)>,
    pub skew: Option<String>,
}

impl Files {
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut archive = Archive::read(paths, None)?;
        let (mut packed, mut extent) = (Vec::new(), None);
        archive.each_call(|call| {
            let (first, last) = extent.unwrap_or((call.asked, call.end));
            extent = Some((call.asked.min(first), call.end.max(last)));
            packed = call.pack(mem::take(&mut packed));
            match packed.len() {
                ..MAX_BYTES => Ok(()),
                _ => Err(io::Error::other("the holds take over 1 GiB; give shorter logs")),
            }
        })?;
        let logged = || archive.gaps.iter().filter_map(|gap| gap.from.or(gap.to));
        let (first, last) = extent.or(logged().min().zip(logged().max())).unwrap_or_default();
        // So that no hold is lost in the chart's edge.
        let margin = 1 + last.saturating_sub(first) / 50;
        Ok(Self {
            packed,
            extent: (first.saturating_sub(margin), last + margin),
            inputs: archive.inputs.iter().map(|it| (it.to_string(), it.is_suspect())).collect(),
            skew: archive.skew().map(ToString::to_string),
            gaps: archive.gaps,
        })
    }

    pub fn calls(&self) -> impl Iterator<Item = Call<'_>> {
        let mut rest = &self.packed[..];
        iter::from_fn(move || {
            let call;
            (call, rest) = (!rest.is_empty()).then(|| Call::unpack(rest))?;
            Some(call)
        })
    }
}
