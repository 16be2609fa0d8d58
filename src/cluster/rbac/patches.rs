//! What the holders of each role may patch. RBAC adds up all the roles of a subject.

use std::collections::{HashMap, HashSet};

use super::binding::{Binding, RoleName, Subject};
use super::roles::{RoleKind, Roles};
use super::rule::{Grants, Scope};
use crate::input::Error;

/// Roles are identified by their index.
pub struct Patches<'a> {
    own: Vec<Grants<'a>>,
    /// The role itself, its companion, and the roles that it aggregates.
    parts: Vec<HashSet<usize>>,
    /// The aggregates that a role is a part of.
    aggregates: Vec<Vec<usize>>,
    bindings: Vec<Vec<&'a Binding>>,
    by_subject: HashMap<&'a Subject, Vec<&'a Binding>>,
    /// The files may hold several forms of one role.
    by_name: HashMap<&'a RoleName, Vec<usize>>,
}

impl<'a> Patches<'a> {
    pub fn of(roles: &'a Roles) -> Result<Self, Error> {
        let (all, included) = (&roles.all, roles.included()?);
        let parts: Vec<_> = (0..all.len()).map(|position| parts(&included, position)).collect();
        let mut aggregates = vec![Vec::new(); all.len()];
        for (whole, parts) in parts.iter().enumerate() {
            for &part in parts.iter().filter(|&&part| part != whole) {
                if matches!(all[part].form, RoleKind::ClusterRole { .. }) {
                    aggregates[part].push(whole);
                }
            }
        }
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (position, role) in all.iter().enumerate() {
            role.name.iter().for_each(|name| by_name.entry(name).or_default().push(position));
        }
        let mut bindings = vec![Vec::new(); all.len()];
        let mut by_subject = HashMap::<_, Vec<_>>::new();
        for binding in &roles.bindings {
            for &role in by_name.get(&binding.role).into_iter().flatten() {
                bindings[role].push(binding);
            }
            for subject in &binding.subjects {
                by_subject.entry(subject).or_default().push(binding);
            }
        }
        let own = all.iter().map(|role| Grants::of("patch", &role.rules)).collect();
        Ok(Self { own, parts, aggregates, bindings, by_subject, by_name })
    }

    /// Whether everyone who holds this role, by itself or in an aggregate, may patch.
    pub fn cover(&self, role: usize, scope: Scope<'_>) -> bool {
        let aggregates = &self.aggregates[role];
        let is_held_alone = aggregates.is_empty() || !self.bindings[role].is_empty();
        let mut held = aggregates.iter().copied().chain(is_held_alone.then_some(role));
        held.all(|role| self.grants(role, scope) || self.subjects_may_patch(role, scope))
    }

    fn grants(&self, role: usize, scope: Scope<'_>) -> bool {
        self.parts[role].iter().any(|&part| self.own[part].cover(scope))
    }

    /// False where the files do not say who holds the role.
    fn subjects_may_patch(&self, role: usize, scope: Scope<'_>) -> bool {
        let may_patch = |binding: &Binding, subject: &Subject| {
            let names = subject.with_groups();
            let mut others = names.iter().filter_map(|name| self.by_subject.get(name)).flatten();
            others.any(|other| other.reaches(binding) && self.named_grants(&other.role, scope))
        };
        let bindings = &self.bindings[role];
        bindings.iter().any(|binding| !binding.subjects.is_empty())
            && bindings.iter().all(|it| it.subjects.iter().all(|subject| may_patch(it, subject)))
    }

    fn named_grants(&self, name: &RoleName, scope: Scope<'_>) -> bool {
        match self.by_name.get(name) {
            Some(roles) => roles.iter().all(|&role| self.grants(role, scope)),
            None => name.namespace.is_none() && name.name == "cluster-admin",
        }
    }
}

fn parts(included: &[Vec<usize>], whole: usize) -> HashSet<usize> {
    let (mut parts, mut waiting) = (HashSet::from([whole]), vec![whole]);
    while let Some(next) = waiting.pop() {
        waiting.extend(included[next].iter().filter(|&&part| parts.insert(part)));
    }
    parts
}
