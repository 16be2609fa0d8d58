//! Targets on the command line, in a file or on stdin.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::input::{self, Error, pasted};
use crate::model::Target;

#[derive(Clone)]
pub enum TargetArgument {
    One(Target),
    /// Written as `-`.
    Stdin,
}

impl FromStr for TargetArgument {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "-" { Ok(Self::Stdin) } else { text.parse().map(Self::One) }
    }
}

/// Those of the arguments, then those of the files.
pub fn gather(arguments: Vec<TargetArgument>, files: &[PathBuf]) -> Result<Vec<Target>, Error> {
    let mut targets = Vec::new();
    for argument in arguments {
        match argument {
            TargetArgument::One(target) => targets.push(target),
            TargetArgument::Stdin => targets.extend(in_file("-".as_ref())?),
        }
    }
    for file in files {
        targets.extend(in_file(file)?);
    }
    Ok(targets)
}

fn in_file(file: &Path) -> Result<Vec<Target>, Error> {
    let file = if file == "-" { Path::new("/dev/stdin") } else { file };
    let text = input::read_text(file)?;
    let mut lines = Vec::new();
    for (line, number) in input::numbered_lines(&text) {
        let word = word_in(line).map_err(|why| Error::at(file, number, why))?;
        lines.extend(word.map(|word| (word, number)));
    }
    match &lines[..] {
        [] => {
            return Err(Error::in_file(file, "expected one target on each line, and it has none"));
        }
        [(first, number), rest @ ..] if may_be_title(first, rest) => {
            let why = "this word may be a title or a host; start a title with #, or write a host \
                       as https://HOST";
            return Err(Error::at(file, *number, why));
        }
        _ => {}
    }
    let target = |(word, number): (&str, _)| word.parse().map_err(|e| Error::at(file, number, e));
    lines.into_iter().map(target).collect()
}

/// A plain word above targets of which none is a plain word, like a spreadsheet's column name.
fn may_be_title(first: &str, rest: &[(&str, u64)]) -> bool {
    let is_plain = |word: &str| !word.contains(['.', ':', '/']);
    is_plain(first)
        && !first.eq_ignore_ascii_case("localhost")
        && !rest.is_empty()
        && !rest.iter().any(|(word, _)| is_plain(word))
}

/// The target on a line, without a list's bullet, quotes or a closing comma. `None` for a blank
/// line, a comment, a code fence or a line of dashes.
fn word_in(line: &str) -> Result<Option<&str>, &'static str> {
    if line.contains('\0') {
        return Err(pasted::NOT_UTF8);
    }
    let line = pasted::trim(line);
    let is_layout = |word: &&str| word.chars().all(|c| "-*=~•–—,;".contains(c));
    let words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
    let mut words = words.filter(|word| !is_layout(word));
    let is_fence = line.starts_with("```") && !line[3..].contains(['`', '.', ':']);
    let Some(word) = words.next().filter(|_| !is_fence) else { return Ok(None) };
    let word = pasted::unquoted(word.trim_end_matches([',', ';']));
    if words.next().is_some() {
        return Err("expected one target on each line; start a title or a comment with #");
    }
    if word.contains(pasted::TYPOGRAPHIC_QUOTES) {
        return Err("expected a target without typographic quotes; remove them");
    }
    if has_several(word) {
        return Err("expected one target on each line, and no list with commas, semicolons or |");
    }
    Ok(Some(word))
}

/// A password, a path and a query may have commas of their own.
fn has_several(word: &str) -> bool {
    const SEPARATORS: [char; 3] = [',', ';', '|'];
    let url = word.split('?').next().unwrap_or_default();
    let authority = url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next();
    let host = authority.and_then(|it| it.rsplit('@').next()).unwrap_or_default();
    let starts_a_url =
        |part: &str| part.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'));
    let starts_a_host = |part: &str| part.parse::<SocketAddr>().is_ok();
    host.contains(SEPARATORS)
        || url.split(SEPARATORS).skip(1).any(|it| starts_a_url(it) || starts_a_host(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_target_is_dropped_or_joined_to_another() {
        assert_eq!(word_in("```text"), Ok(None));
        assert_eq!(word_in("```https://a.test/"), Ok(Some("https://a.test/")));
        for line in ["https://a.test/|https://b.test/", "a.test/,192.0.2.1:2", "“a.test/a”."] {
            assert!(word_in(line).is_err(), "{line}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_target_is_the_same_in_any_kind_of_list(
            before in "[ \t\u{a0}]{0,2}([-*•] )?",
            quote in "[\"'`“]?",
            after in "[,;]?[ \t]{0,2}( #[ -~]{0,9})?",
        ) {
            let line = format!("{before}{quote}A.test:8443/a,b{quote}{after}");
            assert_eq!(word_in(&line), Ok(Some("A.test:8443/a,b")));
        }
    }
}
