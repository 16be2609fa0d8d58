//! Reads the command line: `check` as the default command, short help, and hints in usage errors.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Command, Parser};

use super::curl;
use crate::model::text::printable;

/// What `-h` shows. `--help` has the rest.
const MAIN_COMMANDS: &[&str] = &["check", "trace", "preflight", "run", "status", "explain"];
const MAIN_FLAGS: &[&str] =
    &["pid", "proxy", "trust_bundle", "client", "deadline", "format", "verbose"];
/// A command with more arguments than this shows only the main ones with `-h`.
const MAX_SHORT_HELP_ARGS: usize = 12;

const EXAMPLES: &str = "\
Examples:
  egress-probe quay.io                      Check a host, with this shell's proxy
  egress-probe check quay.io --pid 4711     Check it as that process would
  egress-probe trace -- ./deploy.sh         Explain each connection of a command
  egress-probe explain 'PKIX path building failed'";

pub fn parse<Cli: Parser>(mut words: Vec<OsString>) -> Result<Cli, clap::Error> {
    let mut command = Cli::command();
    if words.iter().take_while(|word| *word != "--").any(|word| word == "-h") {
        command = shortened(command);
    }
    let first = words.get(1).map(|word| word.to_string_lossy().into_owned());
    let names_a_command = words.iter().skip(1).any(|word| command.find_subcommand(word).is_some());
    // A word without a dot or a colon is more likely a misspelt command than a host.
    let is_target = |word: &str| word.contains(['.', ':']) || ["localhost", "-"].contains(&word);
    let starts_a_check = first.is_some_and(|word| is_target(&word) || word.starts_with('-'))
        && words.iter().skip(1).any(|word| is_target(&word.to_string_lossy()));
    if starts_a_check && !names_a_command {
        words.insert(1, "check".into());
    }
    let takes_a_request = words.get(1).is_some_and(|word| word == "check");
    let matches = command.try_get_matches_from(words);
    Cli::from_arg_matches(&matches.map_err(|error| match takes_a_request {
        true => for_curl_users(&error).unwrap_or_else(|| without_secrets(error)),
        false => without_secrets(error),
    })?)
}

fn shortened(command: Command) -> Command {
    let command = command.mut_subcommands(|command| {
        let (is_main, is_long) = (
            MAIN_COMMANDS.contains(&command.get_name()),
            command.get_arguments().count() > MAX_SHORT_HELP_ARGS,
        );
        let examples =
            EXAMPLES.lines().filter(|line| line.contains(&format!(" {} ", command.get_name())));
        let examples: String = examples.map(|line| format!("Example:\n{line}\n\n")).collect();
        let is_shown = |arg: &clap::Arg| {
            arg.is_positional()
                || arg.is_required_set()
                || MAIN_FLAGS.contains(&arg.get_id().as_str())
        };
        let command = command.hide(!is_main);
        if !is_long {
            return command.after_help(examples);
        }
        command
            .mut_args(|arg| match arg.get_id().as_str() {
                _ if !is_shown(&arg) => arg.hide(true),
                // A list of choices would widen the whole column.
                "client" => arg
                    .help_heading(None)
                    .value_name("NAME")
                    .help("go, curl, python, java or node [default: go]"),
                "format" => arg
                    .help_heading(None)
                    .value_name("FORMAT")
                    .help("text, json, junit or html [default: text]"),
                _ => arg.help_heading(None),
            })
            .after_help(examples + "--help shows every flag.")
    });
    command
        .mut_args(|arg| arg.hide(true))
        .after_help(format!("{EXAMPLES}\n\n--help shows every command."))
}

fn for_curl_users(error: &clap::Error) -> Option<clap::Error> {
    let flag = error
        .get(ContextKind::InvalidArg)
        .filter(|_| error.kind() == ErrorKind::UnknownArgument)?
        .to_string();
    Some(clap::Error::raw(error.kind(), format!("curl's {flag} {}\n", curl::advice(&flag)?)))
}

/// clap echoes an invalid argument, which may hold a password or a token.
fn without_secrets(mut error: clap::Error) -> clap::Error {
    let is_header = error
        .get(ContextKind::InvalidArg)
        .is_some_and(|flag| flag.to_string().starts_with("--header"));
    for kind in [ContextKind::InvalidValue, ContextKind::InvalidArg, ContextKind::InvalidSubcommand]
    {
        let Some(ContextValue::String(text)) = error.get(kind) else { continue };
        let shown = match text.rsplit_once('@') {
            _ if is_header && kind == ContextKind::InvalidValue => "***".into(),
            _ if crate::config::values::is_file_content(text) => "***".into(),
            Some((_, rest)) => format!("***@{rest}"),
            None => text.clone(),
        };
        let shown =
            shown.split_once('?').map_or(shown.clone(), |(start, _)| format!("{start}?***"));
        if shown != *text {
            // The tip on how to pass it as a value repeats it.
            error.remove(ContextKind::Suggested);
        }
        error.insert(kind, ContextValue::String(printable(&shown).into_owned()));
    }
    error
}
