//! Profiles: lists of what a platform needs to reach, built in or in a user's file.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::answer::AnswerKeys;
use super::values::OneOf;
use crate::input::pasted::unquoted;
use crate::input::yaml::{self, Parsed, Spanned};
use crate::input::{self, Error};
use crate::model::probe::{Expect, ExpectedAnswer, Pattern, Request};
use crate::model::text::{excerpt, list, nearest};
use crate::model::{Check, Host, NetworkCheck, Probe, Scheme, Target, Workload};

macro_rules! built_in {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../probes/profiles/", $name, ".yaml")))),*]
    };
}

/// Each built-in profile's name and text.
pub const BUILT_IN: &[(&str, &str)] = built_in!(
    "openshift",
    "gcp",
    "aws",
    "aws-us-gov",
    "aws-cn",
    "azure",
    "azure-us-gov",
    "azure-china",
    "ibmcloud",
    "powervs"
);

/// The values of parameters, by name.
pub type Values = BTreeMap<String, String>;

pub struct Profile {
    pub description: String,
    pub parameters: BTreeMap<String, Parameter>,
    pub text: String,
    /// Its name or its file, for errors.
    origin: PathBuf,
    entries: Vec<Spanned<ProfileEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    pub description: Option<String>,
    pub default: Option<String>,
    /// Without a value, the entries that use it are left out.
    #[serde(default)]
    pub optional: bool,
    pattern: Option<Parsed<Pattern>>,
}

/// An entry of a profile, with its parameters filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    pub name: String,
    pub target: Target,
    pub purpose: Option<String>,
    pub optional: bool,
    pub answer: Option<ExpectedAnswer>,
    /// `None` leaves it to the flag or the config.
    pub follow_redirects: Option<bool>,
    pub runs_on: RunsOn,
    pub unless: Option<Condition>,
    /// The name by which an install-config's `serviceEndpoints` replaces the host.
    pub service: Option<String>,
    /// The registry that the host serves, and that a mirror replaces.
    pub registry: Option<String>,
    /// The host is one example of this domain, and the whole domain must be allowed.
    pub domain: Option<Host>,
    /// Of the entries with the same name here, one that works is enough.
    pub one_of: Option<String>,
    pub verifies: Verifies,
}

/// What the client checks a host's certificate against.
#[derive(Clone, Debug, PartialEq)]
pub enum Verifies {
    /// The roots of the node or the pod.
    Roots,
    /// The client's own CA, which the probe knows only by its name.
    OwnCa(Pattern),
    Nothing,
}

/// Where in a cluster the client runs, which decides the roots that it trusts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum RunsOn {
    Node,
    #[default]
    Pod,
}

/// A fact about an install that makes an entry optional.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Condition {
    ManualCredentials,
    PrivateCluster,
    PublicCluster,
}

/// The probes of these profiles. A name is built in, or the path of a file from `base`.
pub fn expand(
    names: &[String],
    set: &Values,
    base: Option<&Path>,
    workload: &Arc<Workload>,
    follow_redirects: bool,
) -> Result<Vec<Probe>, Error> {
    let mut needs = needs(&load_all(names, base)?, set)?;
    for need in &mut needs {
        need.follow_redirects.get_or_insert(follow_redirects);
    }
    Ok(needs.iter().map(|need| need.probe(workload)).collect())
}

/// The argument of `--set`.
pub fn parameter(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().into(), value.trim().into()))
}

/// Each profile once, however often it is named.
pub fn load_all(names: &[String], base: Option<&Path>) -> Result<Vec<Profile>, Error> {
    let mut seen = HashSet::new();
    names.iter().filter(|name| seen.insert(*name)).map(|name| Profile::load(name, base)).collect()
}

pub fn needs(profiles: &[Profile], set: &Values) -> Result<Vec<Requirement>, Error> {
    let known = || profiles.iter().flat_map(|p| p.parameters.keys()).map(String::as_str);
    if let Some(key) = set.keys().find(|key| !known().any(|known| known == *key)) {
        let hint = nearest(key, known()).map(|known| format!("; the nearest is `{known}`"));
        let (key, hint) = (excerpt(key), hint.unwrap_or_default());
        return Err(Error::new(format!("no profile in use has the parameter `{key}`{hint}")));
    }
    let (mut needs, mut names) = (Vec::new(), HashSet::new());
    for profile in profiles {
        let values = profile.values(set)?;
        for entry in &profile.entries {
            let at_entry = |message| Error::at(&profile.origin, entry.referenced.line(), message);
            let Some(need) = entry.value.requirement(&values).map_err(at_entry)? else { continue };
            if !names.insert(need.name.clone()) {
                return Err(at_entry(format!("another probe is named `{}`", excerpt(&need.name))));
            }
            needs.push(need);
        }
    }
    Ok(needs)
}

impl Profile {
    pub fn load(name: &str, base: Option<&Path>) -> Result<Self, Error> {
        if let Some((name, text)) = BUILT_IN.iter().find(|(n, _)| n.eq_ignore_ascii_case(name)) {
            return Self::parse(format!("profile {name}").into(), (*text).into());
        }
        let file = base.map_or_else(|| name.into(), |base| base.join(name));
        if !name.contains(['/', '.']) && !file.exists() {
            let built_in = list(BUILT_IN.iter().map(|(name, _)| name));
            return Err(Error::new(format!(
                "unknown profile `{}`; expected a file's path, or one of {built_in}",
                excerpt(name)
            )));
        }
        let text = input::read_text(&file)?;
        Self::parse(file, text)
    }

    fn parse(origin: PathBuf, text: String) -> Result<Self, Error> {
        let ProfileFile { description, parameters, probes: entries } = yaml::parse(&origin, &text)?;
        if entries.is_empty() {
            return Err(Error::in_file(&origin, "expected at least one entry under `probes`"));
        }
        Ok(Self { description, parameters, text, origin, entries })
    }

    /// Whether the profile has this parameter, and takes this value for it.
    pub fn accepts(&self, key: &str, value: &str) -> bool {
        self.parameters.get(key).is_some_and(|parameter| parameter.accepts(value))
    }

    /// `None` for an optional parameter that has no value.
    fn values<'a>(&'a self, set: &'a Values) -> Result<BTreeMap<&'a str, Option<&'a str>>, Error> {
        let value = |(key, parameter): (&'a String, &'a Parameter)| {
            let expected = parameter.description.as_deref().unwrap_or("a value");
            let problem = match set.get(key).or(parameter.default.as_ref()).map(|v| unquoted(v)) {
                Some(value) if parameter.accepts(value) => return Ok((&**key, Some(value))),
                None if parameter.optional => return Ok((&**key, None)),
                Some(_) => format!("the value of `{key}` is not valid; expected {expected}"),
                None => format!("`{key}` is not set; give --set {key}=VALUE, with {expected}"),
            };
            Err(Error::in_file(&self.origin, problem))
        };
        self.parameters.iter().map(value).collect()
    }
}

impl Parameter {
    /// Refuses characters that would turn part of the URL's host into a path or a user name.
    fn accepts(&self, value: &str) -> bool {
        match &self.pattern {
            Some(Parsed(pattern)) => pattern.is_in(value.as_bytes()),
            None => !value.is_empty() && !value.contains(['/', '\\', '?', '#', '@', ' ']),
        }
    }
}

impl Requirement {
    /// A required probe of a pod, which accepts any answer.
    pub fn new(name: impl Into<String>, target: Target) -> Self {
        Self {
            name: name.into(),
            target,
            purpose: None,
            optional: false,
            answer: None,
            follow_redirects: None,
            runs_on: RunsOn::default(),
            unless: None,
            service: None,
            registry: None,
            domain: None,
            one_of: None,
            verifies: Verifies::Roots,
        }
    }

    pub fn probe(&self, workload: &Arc<Workload>) -> Probe {
        let expect = Arc::new(Expect { answer: self.answer.clone(), ..Expect::default() });
        let follow_redirects = self.follow_redirects.unwrap_or_default();
        let request = Arc::new(Request { follow_redirects, ..Request::default() });
        let (target, workload) = (self.target.clone(), workload.clone());
        let check = NetworkCheck { target, workload, request, expect };
        Probe {
            optional: self.optional,
            purpose: self.purpose.clone(),
            ..Probe::new(&self.name, Check::Network(check))
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProfileFile {
    #[serde(default)]
    description: String,
    #[serde(default)]
    parameters: BTreeMap<String, Parameter>,
    #[serde(default)]
    probes: Vec<Spanned<ProfileEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProfileEntry {
    name: Option<String>,
    target: String,
    needed_by: Option<String>,
    when: Option<String>,
    #[serde(default)]
    optional: bool,
    answer: Option<AnswerKeys>,
    follow_redirects: Option<bool>,
    runs_on: Option<OneOf<RunsOn>>,
    unless: Option<OneOf<Condition>>,
    service: Option<String>,
    registry: Option<String>,
    domain: Option<String>,
    one_of: Option<String>,
    own_ca: Option<Parsed<Pattern>>,
}

impl ProfileEntry {
    fn requirement(
        &self,
        values: &BTreeMap<&str, Option<&str>>,
    ) -> Result<Option<Requirement>, String> {
        let Some(target) = fill(unquoted(&self.target), values)? else { return Ok(None) };
        let target: Target = target.parse().map_err(|error| format!("target: {error}"))?;
        if self.own_ca.is_some() && target.scheme != Scheme::Tcp {
            return Err(
                "own_ca: expected a tcp:// target, since the probe does not have that CA".into()
            );
        }
        let domain = self.domain.as_ref().map(|domain| fill(domain, values)).transpose()?.flatten();
        let domain = domain.map(|domain| domain.trim_start_matches(['*', '.']).parse());
        let answer = self.answer.as_ref().map(AnswerKeys::answer).transpose();
        Ok(Some(Requirement {
            name: self.name.clone().unwrap_or_else(|| target.to_string()),
            target,
            purpose: self.purpose(),
            optional: self.optional,
            answer: answer.map_err(|why| format!("answer: {why}"))?,
            follow_redirects: self.follow_redirects,
            runs_on: self.runs_on.as_ref().map(|place| place.0).unwrap_or_default(),
            unless: self.unless.as_ref().map(|condition| condition.0),
            service: self.service.clone(),
            registry: self.registry.clone(),
            domain: domain.transpose().map_err(|error| format!("domain: {error}"))?,
            one_of: self.one_of.clone(),
            verifies: self
                .own_ca
                .as_ref()
                .map_or(Verifies::Roots, |ca| Verifies::OwnCa(ca.0.clone())),
        }))
    }

    fn purpose(&self) -> Option<String> {
        match (&self.needed_by, &self.when) {
            (Some(who), Some(when)) => Some(format!("Needed by {who}, when {when}.")),
            (Some(who), None) => Some(format!("Needed by {who}.")),
            (None, when) => when.as_ref().map(|when| format!("Needed when {when}.")),
        }
    }
}

/// Puts values in place of `{name}`. `None` if an optional parameter in it has no value.
fn fill(template: &str, values: &BTreeMap<&str, Option<&str>>) -> Result<Option<String>, String> {
    let mut pieces = template.split('{');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (key, rest) = piece.split_once('}').ok_or("expected a `}` after `{` and a name")?;
        let unknown = || format!("`{}` is not listed under `parameters`", excerpt(key));
        let Some(value) = values.get(key.trim()).ok_or_else(unknown)? else { return Ok(None) };
        text.extend([value, rest]);
    }
    Ok(Some(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(pairs: &[(&str, &str)]) -> Values {
        pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
    }

    fn built_in(name: &str, pairs: &[(&str, &str)]) -> Result<Vec<Requirement>, String> {
        let profiles = load_all(&[name.into(), name.into()], None);
        profiles.and_then(|all| needs(&all, &set(pairs))).map_err(|error| error.to_string())
    }

    fn own(text: &str) -> Result<Vec<Requirement>, String> {
        let profile = Profile::parse("own.yaml".into(), text.into());
        profile.and_then(|one| needs(&[one], &Values::new())).map_err(|error| error.to_string())
    }

    #[test]
    fn every_built_in_profile_names_its_source_and_each_entrys_purpose() {
        for (name, text) in BUILT_IN {
            let pairs: &[_] = match *name {
                "aws" => &[("region", "ca-central-1")],
                "aws-us-gov" => &[("region", "us-gov-west-1")],
                "aws-cn" => &[("region", "cn-north-1")],
                "ibmcloud" => &[("region", "us-south")],
                "powervs" => &[("region", "dal"), ("vpc_region", "a"), ("cos_region", "b")],
                _ => &[],
            };
            let needs = built_in(name, pairs).unwrap();
            assert!(text.starts_with("# Hosts: ") && needs.len() > 1, "{name}");
            assert!(needs.iter().all(|need| need.purpose.is_some()), "{name}");
        }
    }

    #[test]
    fn parameters_have_values_defaults_or_leave_their_entries_out() {
        let blob = |name, pairs| {
            let blob = built_in(name, pairs).unwrap().into_iter().find(|n| n.name == "azure-blob");
            blob.map(|need| need.target.host.to_string())
        };
        assert_eq!(blob("azure", &[]).unwrap(), "rhcos.blob.core.windows.net");
        assert_eq!(blob("azure-us-gov", &[]), None);
        let own_account = blob("azure-us-gov", &[("storage_account", "ours")]);
        assert_eq!(own_account.unwrap(), "ours.blob.core.usgovcloudapi.net");
    }

    #[test]
    fn a_usage_error_says_what_was_expected() {
        for (name, pairs, words) in [
            ("gpc", &[][..], "one of openshift, gcp"),
            ("aws", &[], "--set region=VALUE"),
            ("aws", &[("regoin", "us-east-1")], "the nearest is `region`"),
            ("aws", &[("region", "us-gov-west-1")], "aws-us-gov"),
            ("aws", &[("region", "cn-north-1")], "aws-cn"),
            ("azure", &[("storage_account", "elsewhere.test/")], "is not valid"),
        ] {
            let error = built_in(name, pairs).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn typographic_quotes_are_no_part_of_a_host() {
        let text = "parameters: {zone: {default: “east”}}\nprobes:\n- target: “a.{zone}.test”";
        assert_eq!(own(text).unwrap()[0].target.to_string(), "https://a.east.test/");
    }

    #[test]
    fn a_wrong_file_gives_the_line() {
        for (text, message) in [
            ("probes:\n- target: a.test\n- target: a.{zone}.test", "line 3: `zone` is not listed"),
            ("probes:\n- target: a.test\n- target: a.test", "line 3: another probe is named"),
            ("probes:\n- target: a.test\n  optinal: true", "line 3: unknown key `optinal`"),
            ("probes:\n- target: a.test\n  answer: {body: '('}", "line 3: expected a regular"),
            ("probes:\n- target: ftp://a.test", "line 2: target: unknown scheme"),
            ("description: nothing", "at least one entry"),
        ] {
            let error = own(text).unwrap_err();
            assert!(error.starts_with("own.yaml") && error.contains(message), "{error}");
        }
    }
}
