//! How a client is recognised in a running program.

use std::path::{Path, PathBuf};

use crate::model::Secret;
use crate::model::program::{ClientOptions, Program};

pub struct ProgramRules {
    /// `None` where the program is not this client.
    pub recognise: fn(&Program) -> Option<ClientRelease>,
    /// An argument `@FILE` stands for the options in that file.
    pub reads_argument_files: bool,
    /// The variables that `options` and `settings` read.
    pub variables: &'static [&'static str],
    pub options: FromWorkload<ClientOptions>,
    /// What its `RouteRules` and `RootRules` look for in `RuntimeSettings`.
    pub settings: FromWorkload<NamedValues>,
}

/// From the program, where it is known, and the workload's variables.
type FromWorkload<T> = fn(Option<&Program>, &Variables) -> T;

type Variables = [(String, String)];
pub type NamedValues = Vec<(String, Secret)>;

/// Which release of a client a program is.
#[derive(Debug, PartialEq, Eq)]
pub enum ClientRelease {
    Known(String),
    /// The numbers that follow these markers in one of the program's files, with dots between.
    InFile(PathBuf, &'static [&'static str]),
    Unknown,
}

impl ClientRelease {
    /// `read` gives the text of a file.
    pub fn version(self, read: impl Fn(&Path) -> String) -> Option<String> {
        match self {
            Self::Known(version) => Some(version),
            Self::Unknown => None,
            Self::InFile(path, markers) => {
                let text = read(&path);
                let number = |marker| match Self::at_start_of(text.split_once(marker)?.1) {
                    Self::Known(number) => Some(number),
                    _ => None,
                };
                Some(markers.iter().map(number).collect::<Option<Vec<_>>>()?.join("."))
            }
        }
    }

    /// From the numbers and dots at the start of a text.
    pub fn at_start_of(text: &str) -> Self {
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        match text[..end].trim_matches('.') {
            version if (1..20).contains(&version.len()) => Self::Known(version.into()),
            _ => Self::Unknown,
        }
    }
}

/// For a client whose profile holds for all of its programs.
pub(super) fn no_options(_: Option<&Program>, _: &Variables) -> ClientOptions {
    ClientOptions::default()
}

/// For a client that takes its proxy and its roots from variables alone.
pub(super) fn no_settings(_: Option<&Program>, _: &Variables) -> NamedValues {
    Vec::new()
}

/// The options in a variable.
pub(super) fn options_in(variables: &Variables, name: &str) -> Vec<String> {
    let text = variables.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value);
    words(text)
}

/// The options in an argument file, which may have comments.
pub fn options_in_file(text: &str) -> Vec<String> {
    let lines = text.lines().map(words);
    lines.flat_map(|line| line.into_iter().take_while(|word| !word.starts_with('#'))).collect()
}

/// Splits at whitespace, except inside quotes.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    for c in text.chars().chain([' ']) {
        match quote {
            Some(open) if c == open => quote = None,
            None if c == '"' || c == '\'' => quote = Some(c),
            None if c.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(c),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

/// The options of a command line. What follows the main class or the script is the program's own.
pub(super) fn leading_options(
    program: Option<&Program>,
    takes_a_value: fn(&str) -> bool,
) -> Vec<String> {
    let mut arguments = program.iter().flat_map(|it| &it.arguments).map(Secret::expose);
    let mut options = Vec::new();
    while let Some(option) = arguments.next().filter(|it| it.starts_with(['-', '@'])) {
        if takes_a_value(option) {
            arguments.next();
        }
        options.push(option.into());
    }
    options
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Client;

    fn recognised(executable: &str, libraries: &[&str]) -> Option<(Client, ClientRelease)> {
        let libraries = libraries.iter().map(PathBuf::from).collect();
        Client::of_program(&Program {
            executable: executable.into(),
            libraries,
            ..Program::default()
        })
    }

    #[test]
    fn a_client_is_known_by_its_executable_or_its_library() {
        let python = |version: &str| Some((Client::Python, ClientRelease::Known(version.into())));
        assert_eq!(recognised("/usr/bin/python3.11", &[]), python("3.11"));
        assert_eq!(recognised("/usr/libexec/platform-python3.6", &[]), python("3.6"));
        assert_eq!(recognised("/bin/uwsgi", &["/lib/libpython3.12.so.1.0"]), python("3.12"));
        assert_eq!(recognised("/usr/bin/curl", &[]), Some((Client::Curl, ClientRelease::Unknown)));
        assert_eq!(recognised("/usr/bin/git-remote-https", &["/lib/libcurl.so.4"]), None);
        assert_eq!(recognised("/opt/python/pythonic-server", &[]), None);
    }
}
