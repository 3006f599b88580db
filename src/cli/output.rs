//! All that the commands print. Names and notes may be hostile, so everything is escaped here.

use std::{
    fmt::Display,
    io::{self, IsTerminal as _, Write as _},
    sync::LazyLock,
    time::Duration,
};

use comfy_table::{Table, presets::NOTHING};
use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};

use crate::proto::DESCRIPTORS;

/// One line on stderr. A closed stderr must not end a process that guards a lock.
pub fn say(message: impl Display) {
    let line = format!("sidelock: {}\n", as_text(&message.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

pub fn line(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", as_text(&line.to_string()))
}

/// Begins the next picture of a live view: on a terminal, in place of the last.
pub fn new_frame() -> io::Result<()> {
    write!(io::stdout(), "{}", if io::stdout().is_terminal() { "\x1b[H\x1b[J" } else { "\n" })
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| as_text(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    writeln!(io::stdout(), "{}", table.trim_fmt())
}

pub fn json(value: &serde_json::Value) -> io::Result<()> {
    let json = escape(&value.to_string(), |hazard| format!("\\u{:04x}", u32::from(hazard)));
    writeln!(io::stdout(), "{json}")
}

/// Prints a `sidelock.v1` message in protobuf's JSON mapping, as the HTTP API does.
pub fn message(type_name: &str, message: &impl prost::Message) -> anyhow::Result<()> {
    Ok(json(&to_json(type_name, message)?)?)
}

pub fn to_json(
    type_name: &str,
    message: &impl prost::Message,
) -> anyhow::Result<serde_json::Value> {
    static POOL: LazyLock<DescriptorPool> =
        LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).expect("protoc wrote these"));
    let descriptor = POOL.get_message_by_name(&format!("sidelock.v1.{type_name}"));
    let mut dynamic = DynamicMessage::new(descriptor.expect("the type is in the protos"));
    dynamic.transcode_from(message)?;
    let options = SerializeOptions::new().skip_default_fields(false);
    Ok(dynamic.serialize_with_options(serde_json::value::Serializer, &options)?)
}

/// A command that a shell reads back as these words. It has nothing in it that needs escaping.
pub fn shell(words: &[String]) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_./:,@+".contains(it);
    let spell = |hazard: char| {
        let bytes: String = hazard.to_string().bytes().map(|it| format!("\\{it:03o}")).collect();
        format!("'\"$(printf '{bytes}')\"'")
    };
    let quote = |word: &String| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.clone(),
        false => format!("'{}'", escape(&word.replace('\'', r"'\''"), spell)),
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// To the second, or to the millisecond if it is less than one.
pub fn elapsed(duration: Duration) -> String {
    exact(match duration.as_secs() {
        0 => Duration::from_millis(duration.subsec_millis().into()),
        seconds => Duration::from_secs(seconds),
    })
}

pub fn exact(duration: Duration) -> String {
    humantime::format_duration(duration).to_string().replace(' ', "")
}

/// A table cell that is never blank.
pub fn or_dash(text: Option<String>) -> String {
    text.filter(|text| !text.is_empty()).unwrap_or_else(|| "-".to_owned())
}

fn as_text(text: &str) -> String {
    escape(text, |hazard| hazard.escape_default().to_string())
}

fn escape(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_hazard(character) {
            escaped.push_str(&spell(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Whether a character can steer a terminal, break a line, reorder text or hide in it.
fn is_hazard(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' | '\u{feff}')
}
