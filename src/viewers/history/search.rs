//! Finds history records in a log, whatever has been put around them.
//!
//! There is one rule. A record is a JSON object with the fields that number it, and it may stand
//! anywhere: among text, inside other JSON, or in a string of that JSON. Nothing inside a record is
//! searched, and the sidecar's other lines quote users' text twice, so no note or name passes for one.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;
use serde_json::{Deserializer, Map, Value};

/// Far more than a record has. Larger JSON is searched part by part.
const MAX_VALUE_BYTES: usize = 256 << 10;
const GZIP: [u8; 2] = [0x1f, 0x8b];

type Take<'a> = &'a mut dyn FnMut(&Map<String, Value>) -> io::Result<()>;

pub fn each_record(log: impl Read, take: Take) -> io::Result<()> {
    let (mut log, mut window) = (DecodeReaderBytes::new(unpacked(log)?), Vec::new());
    while log.by_ref().take(4 * MAX_VALUE_BYTES as u64).read_to_end(&mut window)? > 0 {
        // What begins in the last part may go on in the next read.
        let starts = window.len().saturating_sub(MAX_VALUE_BYTES);
        window.drain(..in_text(&window, starts, true, take)?);
    }
    in_text(&window, window.len(), true, take).map(drop)
}

fn unpacked<'a>(mut log: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut head = Vec::new();
    log.by_ref().take(GZIP.len() as u64).read_to_end(&mut head)?;
    let (is_gzip, log) = (head == GZIP, io::Cursor::new(head).chain(log));
    Ok(if is_gzip { Box::new(MultiGzDecoder::new(log)) } else { Box::new(log) })
}

/// Searches the JSON that begins in the first `starts` bytes, and returns where it stopped.
///
/// An array is never read whole, since it may be all of the log. So the strings that are its
/// elements are looked for too, but only in the `outermost` text.
fn in_text(text: &[u8], starts: usize, outermost: bool, take: Take) -> io::Result<usize> {
    let (mut at, mut previous) = (0, b'\n');
    while at < starts {
        let byte = text[at];
        if byte == b'{' || outermost && byte == b'"' && b"[,\n".contains(&previous) {
            let rest = &text[at..text.len().min(at + MAX_VALUE_BYTES)];
            let mut values = Deserializer::from_slice(rest).into_iter::<Value>();
            if let Some(Ok(value)) = values.next() {
                in_value(&value, take)?;
                // In a line that was cut, a string can run into the next record.
                at += if value.is_object() { values.byte_offset() - 1 } else { 0 };
            }
        }
        previous = if matches!(byte, b' ' | b'\t') { previous } else { byte };
        at += 1;
    }
    Ok(at)
}

fn in_value(value: &Value, take: Take) -> io::Result<()> {
    match value {
        Value::Object(it) if ["history", "boot", "seq"].iter().all(|key| it.contains_key(*key)) => {
            take(it)
        }
        Value::Object(fields) => fields.values().try_for_each(|it| in_value(it, take)),
        Value::Array(elements) => elements.iter().try_for_each(|it| in_value(it, take)),
        Value::String(text) if text.contains("history") => {
            in_text(text.as_bytes(), text.len(), false, take).map(drop)
        }
        _ => Ok(()),
    }
}
