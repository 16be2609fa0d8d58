# The minimum that the cluster checks need. All of it is read-only; drop the rules of the checks
# that you don't run. `oidc`, `rbac PATH` and `rbac --need` without --as need no role at all.
#
# The service account lives in the namespace egress-probe. For another, change it in both places.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: egress-probe
  namespace: egress-probe
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: egress-probe
rules:
  # rbac --as. The server answers a review and stores nothing.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # cluster --manifests. Add `get` on each other kind that your manifests hold.
  - apiGroups: [config.openshift.io]
    resources: [authentications]
    resourceNames: [cluster]
    verbs: [get]
  # cluster --manifests, with those of an OpenShift release: which of them apply.
  - apiGroups: [config.openshift.io]
    resources: [infrastructures, featuregates, clusterversions]
    resourceNames: [cluster, version]
    verbs: [get]
  # cluster --operator
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators]
    verbs: [get]
  # check --from-cluster: the proxy, and the bundle in openshift-config-managed.
  - apiGroups: [config.openshift.io]
    resources: [proxies]
    resourceNames: [cluster]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [trusted-ca-bundle]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: egress-probe
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: egress-probe
subjects:
  - kind: ServiceAccount
    name: egress-probe
    namespace: egress-probe
---
# check --from-workload. Bind it only in the workload's own namespace:
#   kubectl create rolebinding egress-probe -n NAMESPACE \
#     --clusterrole egress-probe-workload --serviceaccount egress-probe:egress-probe
# If the container takes its environment or its bundle from a Secret, add `get` on that one by name.
# For another kind of workload, such as a CronJob, add `get` on that kind.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: egress-probe-workload
rules:
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps, pods]
    verbs: [get]
