//! `+kubebuilder:rbac` markers in Go source, read as controller-gen reads them.

use std::path::Path;
use std::sync::Arc;

use super::rule::{PolicyRule, Scope};
use crate::input::Error;
use crate::model::text::excerpt;

const PREFIX: &str = "+kubebuilder:rbac:";

#[derive(Debug)]
pub struct RbacMarker {
    /// The marker makes a Role there, in place of a ClusterRole.
    pub namespace: Option<String>,
    pub rule: PolicyRule,
}

pub fn markers(file: &Path, source: &str) -> Vec<Result<RbacMarker, Error>> {
    let shared: Arc<Path> = file.into();
    let read = |(line, comment): (u64, &str)| {
        let arguments = comment.trim().strip_prefix(PREFIX)?;
        Some(parse(arguments, &shared, line).map_err(|message| Error::at(file, line, message)))
    };
    line_comments(source).into_iter().filter_map(read).collect()
}

/// The marker that grants `verb` on `scope`, to be copied from a fix.
pub fn granting(verb: &str, scope: Scope<'_>, namespace: Option<&str>) -> String {
    let Scope { group, resource, name } = scope;
    let name = name.map(|name| format!(",resourceNames={name:?}")).unwrap_or_default();
    let namespace = namespace.map(|name| format!(",namespace={name}")).unwrap_or_default();
    format!("  // {PREFIX}groups={group:?},resources={resource}{name},verbs={verb}{namespace}")
}

/// Each `//` comment with its line. What only looks like one, in a string or a block comment, is
/// not a marker to controller-gen either.
fn line_comments(source: &str) -> Vec<(u64, &str)> {
    let (mut comments, mut line, mut rest) = (Vec::new(), 1, source);
    while let Some(start) = rest.find(['/', '"', '\'', '`', '\n']) {
        rest = &rest[start..];
        let through = |from: usize, end: &str| {
            rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len())
        };
        let length = match rest.as_bytes() {
            [b'/', b'/', ..] => {
                let end = through(2, "\n");
                comments.push((line, &rest[2..end]));
                end
            }
            [b'/', b'*', ..] => through(2, "*/"),
            [b'`', ..] => through(1, "`"),
            [b'"' | b'\'', ..] => quoted_length(rest),
            _ => 1,
        };
        line += rest[..length].matches('\n').count() as u64;
        rest = &rest[length..];
    }
    comments
}

/// The length of the quoted text that `text` starts with, up to the line's end at most.
fn quoted_length(text: &str) -> usize {
    let (quote, mut escaped) = (text.as_bytes()[0], false);
    let end = text.bytes().skip(1).position(|byte| {
        let ends = byte == b'\n' || (byte == quote && !escaped);
        escaped = byte == b'\\' && !escaped;
        ends
    });
    end.map_or(text.len(), |at| at + 2)
}

fn parse(arguments: &str, file: &Arc<Path>, line: u64) -> Result<RbacMarker, String> {
    let [groups, resources, names, verbs] = Default::default();
    let mut rule = PolicyRule { file: file.clone(), line, groups, resources, names, verbs };
    let mut namespace = None;
    for argument in split(arguments, ',') {
        let Some((key, value)) = argument.split_once('=') else {
            let found = excerpt(argument);
            return Err(format!(
                "expected NAME=VALUE, found `{found}`; write a list as a;b or {{a,b}}"
            ));
        };
        let mut values = values(value.trim())?;
        match key.trim() {
            "groups" => rule.groups = values,
            "resources" => rule.resources = values,
            "resourceNames" => rule.names = values,
            "verbs" => rule.verbs = values,
            "namespace" => namespace = values.pop().filter(|name| !name.is_empty()),
            "urls" | "roleName" => {}
            other => return Err(format!("unknown marker argument `{}`", excerpt(other))),
        }
    }
    if rule.verbs.is_empty() {
        return Err("expected verbs= in this marker".into());
    }
    // A rule for resources with no group is invalid, so `groups=` can only mean the core group.
    if rule.groups.is_empty() {
        rule.groups.push(String::new());
    }
    rule.groups.iter_mut().filter(|group| *group == "core").for_each(String::clear);
    Ok(RbacMarker { namespace, rule })
}

/// `a;b` or `{a,b}`, each item bare or quoted.
fn values(text: &str) -> Result<Vec<String>, String> {
    let items = match text.strip_prefix('{') {
        Some(rest) => split(rest.strip_suffix('}').ok_or("expected a closing }")?, ','),
        None => split(text, ';'),
    };
    let unquoted = |item: &str| match item.chars().next() {
        Some(quote @ ('"' | '`')) => {
            item[1..].strip_suffix(quote).map(String::from).ok_or("expected a closing quote".into())
        }
        _ => Ok(item.to_owned()),
    };
    items.into_iter().map(unquoted).collect()
}

/// Splits outside quotes and braces, and drops empty parts and a comment at the end.
fn split(text: &str, separator: char) -> Vec<&str> {
    let (mut parts, mut start, mut end, mut closer) = (Vec::new(), 0, text.len(), None);
    for (at, c) in text.char_indices() {
        match (closer, c) {
            (Some(expected), _) if c == expected => closer = None,
            (Some(_), _) => {}
            (None, '"' | '`') => closer = Some(c),
            (None, '{') => closer = Some('}'),
            (None, '/') if text[at..].starts_with("//") => {
                end = at;
                break;
            }
            (None, _) if c == separator => {
                parts.push(&text[start..at]);
                start = at + 1;
            }
            (None, _) => {}
        }
    }
    parts.push(&text[start..end]);
    parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(source: &str) -> Vec<Result<RbacMarker, Error>> {
        markers("a.go".as_ref(), source)
    }

    #[test]
    fn every_spelling_gives_the_same_rule() {
        for comment in [
            r#"// +kubebuilder:rbac:groups="",resources=pods;pods/log,verbs=get;update"#,
            r#"//+kubebuilder:rbac:groups=core,resources=pods;pods/log,verbs=get;update;"#,
            "\t//  +kubebuilder:rbac:verbs={get,update},groups={\"\"},\
             resources={\"pods\", \"pods/log\"}",
            "// +kubebuilder:rbac:groups=, resources=`pods`;pods/log, verbs=get; update \r",
            r#"// +kubebuilder:rbac:groups="",resources=pods;pods/log,verbs="get";update // a, b"#,
        ] {
            let rule = read(&format!("package a\n{comment}\n")).remove(0).unwrap().rule;
            let got = (rule.line, rule.groups.join("+"), rule.resources.join("+"), rule.verbs);
            assert_eq!(
                got,
                (2, "".into(), "pods+pods/log".into(), vec!["get".into(), "update".into()])
            );
            assert_eq!(rule.groups.len(), 1, "{comment}");
        }
    }

    #[test]
    fn what_controller_gen_ignores_is_no_marker() {
        let marker = "+kubebuilder:rbac:groups=a,resources=b,verbs=patch";
        let source = format!(
            "// // {marker}\n// see {marker}\n/*\n// {marker}\n*/\nvar a = `\n// {marker}\n`\nvar \
             b, c = \"\\\"// {marker} /*\", '`'\n// {marker},namespace=x\n"
        );
        let found: Vec<_> = read(&source).into_iter().map(Result::unwrap).collect();
        let [only] = &found[..] else { panic!("{found:?}") };
        assert_eq!((only.rule.line, only.namespace.as_deref()), (10, Some("x")));
    }

    #[test]
    fn a_malformed_marker_names_its_line_and_fault() {
        for (arguments, message) in [
            ("resources=a,verbs=get,update", "expected NAME=VALUE, found `update`"),
            ("resource=a,verbs=get", "unknown marker argument `resource`"),
            ("resources=a", "expected verbs="),
            ("verbs={get", "expected a closing }"),
            ("verbs=\"get", "expected a closing quote"),
        ] {
            let error = read(&format!("\n// {PREFIX}{arguments}")).remove(0).unwrap_err();
            assert!(error.to_string().starts_with(&format!("a.go, line 2: {message}")), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_marker_of_a_fix_grants_what_was_missing(
            group in "[ab.*]{0,4}",
            resource in "[ab*]{1,3}(/s)?",
            name in proptest::option::of("[a:;,]{1,4}"),
        ) {
            let scope = Scope { group: &group, resource: &resource, name: name.as_deref() };
            let rule = read(&granting("patch", scope, None)).remove(0).unwrap().rule;
            prop_assert_eq!(rule.scopes().collect::<Vec<_>>(), [scope]);
        }

        #[test]
        fn any_source_gives_at_most_one_marker_for_each_line(
            source in r#"(// \+kubebuilder:rbac:|verbs=|[/*"'`\\{},;é\n])*"#,
        ) {
            prop_assert!(read(&source).len() <= source.lines().count());
        }
    }
}
