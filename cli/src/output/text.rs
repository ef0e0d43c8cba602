//! One line of text, in tones.

use std::ops::Add;

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// What a piece of text means. The words must say it too, for those who see no colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Good,
    Warning,
    Bad,
    Strong,
    Faint,
}

impl Tone {
    pub fn of(self, text: impl AsRef<str>) -> Text {
        let mut safe = String::new();
        for c in text.as_ref().chars() {
            match c {
                '\n' | '\t' => safe.push(' '),
                c if is_unsafe(c) => safe.extend(c.escape_default()),
                c => safe.push(c),
            }
        }
        Text(vec![(self, safe)])
    }

    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Warning => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
        }
    }
}

/// One line or part of one, with nothing in it that a terminal would obey.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text(Vec<(Tone, String)>);

impl Text {
    /// How many columns the text takes.
    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    /// Cuts the text to `columns`, and marks the cut.
    pub fn clipped(mut self, columns: usize) -> Self {
        if self.width() <= columns {
            return self;
        }
        let mut taken = 0;
        for (_, text) in &mut self.0 {
            text.retain(|c| {
                taken += c.width().unwrap_or_default();
                taken < columns
            });
        }
        self + "…"
    }

    pub fn render(&self, colour: bool) -> String {
        let piece = |(tone, text): &(Tone, String)| {
            let style = if colour { tone.style() } else { Style::new() };
            format!("{style}{text}{style:#}")
        };
        self.0.iter().map(piece).collect()
    }
}

impl<T: AsRef<str>> From<T> for Text {
    fn from(text: T) -> Self {
        Tone::Plain.of(text)
    }
}

impl<T: Into<Text>> Add<T> for Text {
    type Output = Self;

    fn add(mut self, more: T) -> Self {
        self.0.extend(more.into().0);
        self
    }
}

/// Control characters, and those that break a line or change the direction of what follows.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes what JSON allows in a string and a terminal would obey.
pub(super) fn escape_document(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c != '\n' && is_unsafe(c) { safe += &format!("\\u{:04x}", u32::from(c)) } else { safe.push(c) }
    }
    safe
}

/// The time since `then`, in the manner of kubectl's AGE.
pub fn age(then: Timestamp) -> String {
    match Timestamp::now().duration_since(then).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Such as `1 node` or `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// One word for a POSIX shell.
pub fn shell_word(word: &str) -> String {
    let plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=@".contains(c));
    if plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_steer_a_terminal_or_forge_a_line() {
        let text = Text::from("a\x1b]0;title\x07\u{9b}2J\r\nb\u{202e}é");
        assert_eq!(text.render(true), r"a\u{1b}]0;title\u{7}\u{9b}2J\r b\u{202e}é");
    }

    #[test]
    fn clipping_counts_columns_over_all_tones() {
        let text = Tone::Bad.of("ab") + "漢字cd";
        assert_eq!(
            [8, 7, 4].map(|columns| text.clone().clipped(columns).render(false)),
            ["ab漢字cd", "ab漢字…", "ab…"]
        );
    }
}
