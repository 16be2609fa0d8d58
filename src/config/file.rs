//! The config file. A probe's own key overrides a flag, and a flag overrides a top-level key.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};

use super::daemon::DaemonKeys;
use super::identity::{IdentityKeys, ServerKeys};
use super::keys::{Keys, keys};
use super::labels::LabelKeys;
use super::values::{self, AttemptCount, FilePath, List, SecretFile, Time};
use super::{Environment, RequestKeys, Settings, profile};
use crate::input::yaml::{self, Parsed, Spanned};
use crate::input::{self, Error, pasted_values};
use crate::model::probe::{DEFAULT_INTERVAL, Expect, Request};
use crate::model::secret::SecretPath;
use crate::model::trust::{BundleCheck, CertCheck};
use crate::model::{Check, Labels, NetworkCheck, Probe, Target, Workload};
use crate::route::proxy_url;

const MAX_PROBES: usize = 20_000;

pub struct Config {
    pub probes: Vec<Probe>,
    /// Whether `probes` is a list, though perhaps an empty one.
    pub lists_probes: bool,
    /// The top-level settings. Targets from the command line or from `/probe` inherit them.
    pub defaults: Arc<Workload>,
    pub request: Arc<Request>,
    pub expect: Arc<Expect>,
    pub daemon: DaemonKeys,
    pub run: RunKeys,
    /// The folder at which relative paths start.
    pub base: PathBuf,
    /// A value that is valid, but probably not what its author meant.
    pub warning: Option<Error>,
}

keys! {
    /// The keys for flags that only `check` has.
    pub struct RunKeys {
        output: Spanned<String>,
        wait: Duration => Time,
        count: u32 => AttemptCount,
        save_chain: PathBuf,
    }
}

keys! {
    struct ProfileKeys {
        profile: Vec<String> => List<String>,
        set: BTreeMap<String, String>,
    }
}

keys! {
    struct TopLevelKeys {
        probes: Vec<Spanned<ProbeItem>> => ProbeItems,
        interval: Duration => Time,
        labels: Labels => LabelKeys,
    }
    include {
        settings: Settings,
        request: RequestKeys,
        profiles: ProfileKeys,
        server: ServerKeys,
        daemon: DaemonKeys,
        run: RunKeys,
    }
}

keys! {
    struct ProbeKeys {
        name: String,
        target: Target => Parsed<Target>,
        interval: Duration => Time,
        optional: bool,
        labels: Labels => LabelKeys,
    }
    include {
        settings: Settings,
        request: RequestKeys,
        profiles: ProfileKeys,
        cert: CertKeys,
        bundle: BundleKeys,
        identity: IdentityKeys,
    }
}

keys! {
    struct CertKeys {
        cert: PathBuf => FilePath,
        san: Vec<String> => List<String>,
        key: SecretPath => SecretFile,
        readable_by: String,
    }
}

keys! {
    struct BundleKeys {
        bundle: PathBuf => FilePath,
        copy: PathBuf => FilePath,
    }
}

pub fn load(file: &Path, flags: &Settings, environment: &Environment) -> Result<Config, Error> {
    load_with(file, flags, &RequestKeys::default(), &BTreeMap::new(), environment)
}

/// `set` holds values for the parameters of the file's profiles.
pub fn load_with(
    file: &Path,
    flags: &Settings,
    request: &RequestKeys,
    set: &BTreeMap<String, String>,
    environment: &Environment,
) -> Result<Config, Error> {
    let text = input::read_text(file)?;
    let mut top: TopLevelKeys = yaml::parse(file, &text)?;
    let warning = pasted_values::warning(file, &text);
    drop(text);
    let base = file.parent().unwrap_or(Path::new(""));
    top.settings.resolve_paths(base);
    top.request.resolve_paths(base);
    values::resolve_paths(base, [&mut top.run.save_chain]);

    let file_name = file.display().to_string();
    let settings = flags.clone().or(&top.settings);
    let workload =
        settings.workload_from(if flags.sets_route() { "flags" } else { &file_name }, environment);
    let request_keys = request.clone().or(&top.request);
    let (request, expect) = request_keys.build().map_err(|why| Error::in_file(file, why))?;
    let interval = top.interval.unwrap_or(DEFAULT_INTERVAL);
    let mut parameters = top.profiles.set.unwrap_or_default();
    parameters.extend(set.clone());
    let defaults = Defaults {
        file_name,
        base,
        environment,
        settings,
        workload,
        request_keys,
        request,
        expect,
        interval,
        labels: top.labels.unwrap_or_default(),
        server: top.server,
        last_workload: RefCell::default(),
    };

    let (mut probes, lists_probes) = (ProbeList::default(), top.probes.is_some());
    for entry in top.probes.unwrap_or_default() {
        let line = entry.referenced.line();
        let entry = *entry.value.0;
        let is_named = entry.name.is_some();
        let made = defaults.probes(entry).map_err(|why| Error::at(file, line, why))?;
        probes.add(made, is_named).map_err(|why| Error::at(file, line, why))?;
    }
    if let Some(profile) = top.profiles.profile {
        let profiles = ProfileKeys { profile: Some(profile), set: Some(parameters) };
        let made = defaults.probes(ProbeKeys { profiles, ..ProbeKeys::default() });
        made.and_then(|made| probes.add(made, false)).map_err(|why| Error::in_file(file, why))?;
    }
    let Defaults { workload, request, expect, .. } = defaults;
    Ok(Config {
        probes: probes.probes,
        lists_probes,
        defaults: workload,
        request,
        expect,
        daemon: top.daemon,
        run: top.run,
        base: base.into(),
        warning,
    })
}

/// What an entry inherits, both as keys and as built from them.
struct Defaults<'a> {
    file_name: String,
    base: &'a Path,
    environment: &'a Environment,
    settings: Settings,
    workload: Arc<Workload>,
    request_keys: RequestKeys,
    request: Arc<Request>,
    expect: Arc<Expect>,
    interval: Duration,
    labels: Labels,
    server: ServerKeys,
    /// Consecutive probes often have the same settings, and then share one `Workload`.
    last_workload: RefCell<Option<(Settings, Arc<Workload>)>>,
}

impl Defaults<'_> {
    fn probes(&self, mut entry: ProbeKeys) -> Result<Vec<Probe>, String> {
        entry.settings.resolve_paths(self.base);
        entry.request.resolve_paths(self.base);
        entry.check_is_one_kind()?;
        let workload = self.workload(&entry.settings);
        let mut probes = match &entry.profiles.profile {
            Some(names) => {
                let set = entry.profiles.set.clone().unwrap_or_default();
                let follows = entry.request.follow_redirects;
                let follows = follows.unwrap_or(self.request.follow_redirects);
                profile::expand(names, &set, Some(self.base), &workload, follows)
                    .map_err(|error| error.to_string())?
            }
            None => vec![self.probe(&entry, workload)?],
        };
        let labels = self.labels.with(entry.labels.take().unwrap_or_default());
        for probe in &mut probes {
            probe.labels = labels.clone();
            probe.interval = entry.interval.unwrap_or(self.interval);
            probe.optional |= entry.optional.unwrap_or_default();
            match &entry.name {
                Some(name) if name.trim().is_empty() => {
                    return Err("expected a name that is not empty".into());
                }
                Some(name) if entry.profiles.profile.is_some() => {
                    probe.name = format!("{name}/{}", probe.name)
                }
                Some(name) => probe.name.clone_from(name),
                None => {}
            }
        }
        Ok(probes)
    }

    fn probe(&self, entry: &ProbeKeys, workload: Arc<Workload>) -> Result<Probe, String> {
        let within = |path: &Option<PathBuf>| path.as_ref().map(|path| self.base.join(path));
        let (choice, read_limit) = (workload.choice, workload.deadline);
        let (name, check) = if let Some(target) = entry.target.clone() {
            let (request, expect) = if entry.request.is_empty() {
                (Arc::clone(&self.request), Arc::clone(&self.expect))
            } else {
                entry.request.clone().or(&self.request_keys).build()?
            };
            request.suits(&target)?;
            (target.to_string(), Check::Network(NetworkCheck { target, workload, request, expect }))
        } else if let Some(file) = within(&entry.cert.cert) {
            let CertKeys { san, key, readable_by, .. } = entry.cert.clone();
            let sans = san.unwrap_or_default();
            let key = key.map(|file| values::secret_path_from(self.base, &file));
            // The top-level bundle is for egress. A node's certificates have other CAs.
            let trust = entry.settings.trust_bundle.as_ref().map(|_| workload.trust.clone());
            let check = CertCheck { sans, key, readable_by, trust, choice, file };
            (check.file.display().to_string(), Check::Cert(Box::new(check)))
        } else if let Some(file) = within(&entry.bundle.bundle) {
            let (copy, password_file) =
                (within(&entry.bundle.copy), workload.trust.password_file.clone());
            let check = BundleCheck { copy, password_file, choice, file };
            (check.file.display().to_string(), Check::Bundle(Box::new(check)))
        } else {
            let server = entry.identity.server.clone().or(&self.server);
            let keys = IdentityKeys { server, ..entry.identity.clone() };
            let check = keys.check(self.base, &workload)?.ok_or(
                "expected what to check: `target`, `profile`, `cert`, `bundle`, `oidc`, `rbac`, \
                 `need` or `manifests`",
            )?;
            (check.target(), Check::Identity(Box::new(check)))
        };
        Ok(Probe { read_limit, ..Probe::new(name, check) })
    }

    fn workload(&self, own: &Settings) -> Arc<Workload> {
        if own.is_empty() {
            return Arc::clone(&self.workload);
        }
        let mut last = self.last_workload.borrow_mut();
        if let Some((settings, workload)) = &*last
            && (settings, settings.secret_lines()) == (own, own.secret_lines())
        {
            return Arc::clone(workload);
        }
        let given_in =
            if own.sets_route() { &self.file_name } else { &self.workload.proxies.given_in };
        let mut settings = own.clone().or(&self.settings);
        // Do not send the top-level password to a proxy that has its own, or needs none.
        if own.proxy.as_ref().is_some_and(|url| !proxy_url::names_only_a_user(url)) {
            settings.proxy_password_file.clone_from(&own.proxy_password_file);
        }
        let workload = settings.workload_from(given_in, self.environment);
        Arc::clone(&last.insert((own.clone(), workload)).1)
    }
}

/// Each item is large, so the limit is applied while they are read.
struct ProbeItems(Vec<Spanned<ProbeItem>>);

impl<'de> Deserialize<'de> for ProbeItems {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = ProbeItems;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of probes")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<ProbeItems, A::Error> {
                let items = std::iter::from_fn(|| items.next_element().transpose());
                let items: Vec<_> = items.take(MAX_PROBES + 1).collect::<Result<_, _>>()?;
                if items.len() > MAX_PROBES {
                    return Err(de::Error::custom(too_many_probes()));
                }
                Ok(ProbeItems(items))
            }
        }

        deserializer.deserialize_seq(Visitor)
    }
}

fn too_many_probes() -> String {
    format!("more than the limit of {MAX_PROBES} probes")
}

/// An item of `probes`: keys, or just a target.
#[derive(Clone, Debug, PartialEq)]
struct ProbeItem(Box<ProbeKeys>);

impl<'de> Deserialize<'de> for ProbeItem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = ProbeItem;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a target, or a probe's keys")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<ProbeItem, E> {
                let target = Some(text.parse().map_err(E::custom)?);
                Ok(ProbeItem(Box::new(ProbeKeys { target, ..ProbeKeys::default() })))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<ProbeItem, A::Error> {
                Box::deserialize(MapAccessDeserializer::new(map)).map(ProbeItem)
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

impl ProbeKeys {
    /// A key that belongs to another kind of check would be ignored, so it is refused.
    fn check_is_one_kind(&self) -> Result<(), String> {
        let suits_profile =
            |key: &str| key == "follow_redirects" && self.profiles.profile.is_some();
        let of_request = self.request.given().find(|key| !suits_profile(key));
        let of_target = self.target.as_ref().map(|_| "target").or(of_request);
        let first_key_of_each_kind = [
            of_target,
            self.profiles.given().next(),
            self.cert.given().next(),
            self.bundle.given().next(),
            self.identity.given().next(),
        ];
        match first_key_of_each_kind.into_iter().flatten().collect::<Vec<_>>()[..] {
            [one, other, ..] => Err(format!(
                "`{one}` and `{other}` belong to different kinds of check; use one probe for each"
            )),
            _ => Ok(()),
        }
    }
}

/// Names are the metrics' labels, so no two probes share one.
#[derive(Default)]
struct ProbeList {
    probes: Vec<Probe>,
    uses: HashMap<String, usize>,
}

impl ProbeList {
    fn add(&mut self, probes: Vec<Probe>, is_named: bool) -> Result<(), String> {
        for mut probe in probes {
            while let uses @ 2.. =
                *self.uses.entry(probe.name.clone()).and_modify(|uses| *uses += 1).or_insert(1)
            {
                if is_named {
                    return Err(format!("another probe is already named `{}`", probe.name));
                }
                probe.name = format!("{} ({uses})", probe.name);
            }
            self.probes.push(probe);
        }
        if self.probes.len() > MAX_PROBES {
            return Err(too_many_probes());
        }
        Ok(())
    }
}
