//! Finds the messages in a stream's bytes, however they are cut.

use std::mem;

use crate::api::{
    call::framing::split_header,
    status::{MAX_MESSAGE_BYTES, Refusal},
};

/// Enough of a message to find its id.
const START_BYTES: usize = 32;

#[derive(Default)]
pub struct Splitter {
    /// The start of a message whose rest is to come.
    partial: Vec<u8>,
    /// What is still to come of a message that was too large.
    to_skip: usize,
}

pub struct Framed<'a> {
    pub flag: u8,
    /// Only its start, if it is too large.
    pub bytes: &'a [u8],
    pub is_too_large: bool,
}

impl Splitter {
    pub fn split(
        &mut self,
        chunk: &[u8],
        mut take: impl FnMut(Framed<'_>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let skipped = self.to_skip.min(chunk.len());
        self.to_skip -= skipped;
        let mut buffer = mem::take(&mut self.partial);
        buffer.extend_from_slice(&chunk[skipped..]);

        let mut unread = &buffer[..];
        while let Some((flag, length, rest)) = split_header(unread) {
            let is_too_large = length > MAX_MESSAGE_BYTES;
            let Some(bytes) = rest.get(..if is_too_large { START_BYTES } else { length }) else {
                break;
            };
            take(Framed { flag, bytes, is_too_large })?;
            self.to_skip = length.saturating_sub(rest.len());
            unread = rest.get(length..).unwrap_or_default();
        }
        buffer.drain(..buffer.len() - unread.len());
        self.partial = buffer;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::call::framing::frame;

    #[test]
    fn any_cut_gives_the_same_messages_and_skips_one_that_is_too_large() {
        let lengths = [3, 0, MAX_MESSAGE_BYTES + 1, MAX_MESSAGE_BYTES, 1];
        let stream: Vec<u8> = lengths.iter().flat_map(|length| frame(&vec![7; *length])).collect();
        for size in [1, 2, 7, 40, 16_384, stream.len()] {
            let (mut splitter, mut found) = (Splitter::default(), Vec::new());
            for chunk in stream.chunks(size) {
                let mut note = |it: Framed<'_>| found.push((it.bytes.len(), it.is_too_large));
                splitter.split(chunk, |message| Ok(message).map(&mut note)).unwrap();
            }
            let cut = (START_BYTES, true);
            assert_eq!(found, [(3, false), (0, false), cut, (lengths[3], false), (1, false)]);
        }
    }
}
