//! What the API server and its controllers do to fields, by the fields' names.

use serde_json::Value;

/// Maps that users fill: an empty value in them is a value, and their keys are not field names.
const FREE_MAPS: &[&str] =
    &["labels", "annotations", "data", "binaryData", "nodeSelector", "matchLabels", "parameters"];

/// Built-in booleans and numbers that the server leaves out when they are false or 0. For any
/// other, such as `allowPrivilegeEscalation` or `runAsUser`, unset means something else.
const OMITTED_WHEN_ZERO: &[&str] = &[
    "hostNetwork",
    "hostPID",
    "hostIPC",
    "readOnly",
    "stdin",
    "stdinOnce",
    "tty",
    "hostPort",
    "initialDelaySeconds",
    "minReadySeconds",
    "paused",
    "publishNotReadyAddresses",
    "unschedulable",
    "globalDefault",
    "partition",
    "priority",
    "deprecated",
    "preserveUnknownFields",
    "nullable",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "uniqueItems",
    "x-kubernetes-embedded-resource",
    "x-kubernetes-int-or-string",
];

/// Built-in fields in which "", 0 or [] asks the server or a controller to fill in a value.
const FILLED_WHEN_ZERO: &[&str] = &[
    "apiGroup",
    "caBundle",
    "clusterIP",
    "nodePort",
    "healthCheckNodePort",
    "targetPort",
    "protocol",
    "imagePullPolicy",
    "dnsPolicy",
    "restartPolicy",
    "schedulerName",
    "sessionAffinity",
    "scheme",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "timeoutSeconds",
    "periodSeconds",
    "successThreshold",
    "failureThreshold",
    "volumeName",
    "nodeName",
    "serviceAccountName",
    "host",
    "path",
    "type",
    "apiVersion",
    "concurrencyPolicy",
    "externalTrafficPolicy",
    "podManagementPolicy",
    "persistentVolumeReclaimPolicy",
    "policyTypes",
];

/// Lists without a key to their items that admission or a controller appends to.
const APPENDED_TO: &[&str] = &["finalizers", "tolerations", "clusterIPs", "ipFamilies"];

/// The keys that identify the items of a list, the most specific first.
const ITEM_KEYS: &[&str] = &["mountPath", "name", "containerPort", "port"];

const QUANTITY_MAPS: &[&str] = &[
    "limits",
    "requests",
    "hard",
    "capacity",
    "overhead",
    "podFixed",
    "default",
    "defaultRequest",
    "max",
    "min",
    "maxLimitRequestRatio",
    "minAllowed",
    "maxAllowed",
    "target",
];
const QUANTITIES: &[&str] = &["sizeLimit", "divisor"];

const INT_OR_STRING: &[&str] =
    &["port", "targetPort", "maxSurge", "maxUnavailable", "minAvailable"];

/// A field's name and the name of what holds it. The items of a list have the list's name.
#[derive(Clone, Copy, Debug, Default)]
pub struct ManifestField<'a> {
    holder: &'a str,
    name: &'a str,
    /// The server stores a custom resource as it is given, zero values and all.
    custom: bool,
}

impl<'a> ManifestField<'a> {
    pub fn root(group: &str) -> Self {
        let built_in =
            !group.contains('.') || group.ends_with(".k8s.io") || group == "route.openshift.io";
        Self { custom: !built_in, ..Self::default() }
    }

    pub fn child(self, name: &'a str) -> Self {
        Self { holder: self.name, name, ..self }
    }

    /// Whether the server shows this scalar by leaving the field out.
    pub fn omits(self, wanted: &Value) -> bool {
        let omitted = wanted == "" || (!self.custom && OMITTED_WHEN_ZERO.contains(&self.name));
        is_zero(wanted) && omitted && !self.is_free()
    }

    /// Whether this value leaves the choice to the server.
    pub fn leaves_open(self, wanted: &Value) -> bool {
        is_zero(wanted) && !self.custom && !self.is_free() && FILLED_WHEN_ZERO.contains(&self.name)
    }

    /// An empty selector or NetworkPolicy rule stands for everything, which neither a filled nor
    /// an absent one does.
    pub fn empty_means_all(self) -> bool {
        matches!(self.name, "podSelector" | "namespaceSelector")
            || (!self.custom && matches!(self.name, "ingress" | "egress"))
    }

    /// Whether `{}` switches something on.
    pub fn counts_when_empty(self) -> bool {
        self.empty_means_all() || self.name == "emptyDir" || self.holder == "subresources"
    }

    pub fn is_ordered(self) -> bool {
        matches!(self.name, "command" | "args")
    }

    /// Whether the live list may hold more than the manifest's. Lists with keys are merged from
    /// several writers; in the others, such as a role's rules, one more item changes the meaning.
    pub fn may_grow(self, live: &[Value]) -> bool {
        let keyed = self.name != "subjects" && live.iter().all(|item| item_key(item).is_some());
        keyed || APPENDED_TO.contains(&self.name)
    }

    pub fn is_quantity(self) -> bool {
        QUANTITY_MAPS.contains(&self.holder) || (QUANTITIES.contains(&self.name) && !self.is_free())
    }

    pub fn is_int_or_string(self) -> bool {
        INT_OR_STRING.contains(&self.name) && !self.is_free()
    }

    fn is_free(self) -> bool {
        FREE_MAPS.contains(&self.holder)
    }
}

pub fn item_key(item: &Value) -> Option<(&'static str, &Value)> {
    ITEM_KEYS.iter().find_map(|key| Some((*key, item.get(key).filter(|value| !is_zero(value))?)))
}

fn is_zero(value: &Value) -> bool {
    value == "" || value == false || value == 0 || value.as_array().is_some_and(Vec::is_empty)
}
