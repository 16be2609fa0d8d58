//! What a wiki, a chat or a word processor does to text that is copied from it.

use std::path::Path;

use super::Error;

pub const NO_BREAK_SPACES: [char; 3] = ['\u{a0}', '\u{2007}', '\u{202f}'];
/// The last is a byte-order mark, which `cat` leaves in the middle of joined files.
pub const ZERO_WIDTH: [char; 3] = ['\u{200b}', '\u{2060}', '\u{feff}'];
pub const TYPOGRAPHIC_QUOTES: [char; 5] = ['“', '”', '„', '‘', '’'];

pub const NOT_UTF8: &str = "the text is not UTF-8; save the file as UTF-8";

/// Without the spaces and the invisible characters around it.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || ZERO_WIDTH.contains(&c))
}

/// As `trim`, and without the quotes around it. For a value that cannot start with a quote.
pub fn unquoted(text: &str) -> &str {
    let is_quote = |c: char| "\"'`".contains(c) || TYPOGRAPHIC_QUOTES.contains(&c);
    let text = trim(text);
    if text.starts_with(is_quote) { trim(text.trim_matches(is_quote)) } else { text }
}

/// The first damaged line of YAML. These characters are valid inside a block of text, so call this
/// only for a file that already has an error.
pub fn damage(file: &Path, text: &str) -> Option<Error> {
    text.lines().zip(1..).find_map(|(line, number)| Some(Error::at(file, number, in_line(line)?)))
}

/// The damage on the line where JSON has a syntax error.
pub fn in_json(text: &str, error: &serde_json::Error) -> Option<&'static str> {
    let line = text.lines().nth(error.line().checked_sub(1)?);
    in_line(line.filter(|_| error.is_syntax())?)
}

/// Why a PEM block in the text cannot be read, where its layout shows that.
pub fn in_pem(text: &str) -> Option<String> {
    let mut lines = text.lines().zip(1..).skip_while(|(line, _)| !line.contains("-----BEGIN "));
    lines.find_map(|(line, number)| {
        let why = match () {
            _ if line.contains("-----BEGIN ") && line.contains("-----END ") => {
                "has both BEGIN and END; PEM needs each on its own line"
            }
            _ if line.starts_with([' ', '\t']) => "is indented; remove the indentation",
            _ if line.ends_with('\t') => "ends with a tab; remove it",
            _ => return None,
        };
        Some(format!("line {number} {why}"))
    })
}

/// For a file whose keys are not all checked. YAML reads no-break spaces in the indentation as
/// part of the key, and reports no error.
pub fn check_indentation(file: &Path, text: &str) -> Result<(), Error> {
    let is_damaged = text.lines().any(|line| line.trim_start_matches(' ').starts_with('\u{a0}'));
    is_damaged.then(|| damage(file, text)).flatten().map_or(Ok(()), Err)
}

fn in_line(line: &str) -> Option<&'static str> {
    // The indentation, a list's dash, the key and what follows its colon, up to the value.
    let after_key = line.find(':').map_or(0, |colon| colon + 1);
    let is_value = |c: char| c.is_ascii_graphic() && c != '-' || c.is_alphanumeric();
    let value = line[after_key..].find(is_value).map_or(line.len(), |at| after_key + at);
    let (layout, start) = (&line[..value], line.trim_start());
    // What follows a closing quote or bracket is layout too.
    let end = line.rfind(['"', '\'', ']', '}']).map_or("", |at| &line[at + 1..]);
    let end = if trim(end).is_empty() { end } else { "" };
    let has = |marks: [char; 3]| layout.contains(marks) || end.contains(marks);
    Some(match () {
        _ if line.contains('\0') => NOT_UTF8,
        _ if start.starts_with('#') => return None,
        _ if line.starts_with("```") || line.starts_with("~~~") => {
            "this is a Markdown code fence, as pasted from a wiki or a chat; remove it and the \
             closing one"
        }
        _ if has(NO_BREAK_SPACES) => {
            "this line has a no-break space, as pasted from a wiki or a chat; replace each with a \
             plain space"
        }
        _ if has(ZERO_WIDTH) => {
            "this line has an invisible zero-width character, as pasted from a wiki or a chat; \
             type the line again"
        }
        _ if start.starts_with(['–', '—', '•']) => {
            "this line starts with a typographic dash or a bullet; a list needs a plain -"
        }
        _ if layout.contains(['“', '„', '‘']) => {
            "this line has typographic quotes; use plain \" or '"
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_damage_is_named_with_its_line() {
        for (text, words) in [
            ("# a\u{a0}b: c\n```yaml\na: b\n```", "line 2: this is a Markdown code fence"),
            ("a:\n\u{a0}\u{a0}b: c", "line 2: this line has a no-break space"),
            ("a:\u{a0}b", "line 1: this line has a no-break space"),
            ("a:\n-\u{a0}b", "line 2: this line has a no-break space"),
            ("a: 'b'\u{a0}", "line 1: this line has a no-break space"),
            ("\u{200b}a: b", "zero-width"),
            ("a: [b]\u{200b}", "zero-width"),
            ("a\0:\0", "save the file as UTF-8"),
            ("a:\n  – b", "typographic dash"),
            ("a: “b”", "typographic quotes"),
        ] {
            let error = damage("a.yaml".as_ref(), text).unwrap().to_string();
            assert!(error.contains(words), "{text:?}: {error}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn such_characters_inside_a_value_are_left_alone(value in "[aé][a \u{a0}“–`:]{0,9}") {
            assert_eq!(damage("a.yaml".as_ref(), &format!("key: {value}\n  - k: {value}")), None);
        }
    }
}
