# Lets Prometheus reach the sidecar. Apply it ONLY where ingress is already denied by default:
# anywhere else it would close the operator's other ports, such as its webhook's.
# It opens no egress, since the sidecar must have the same restrictions as the operator.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: egress-probe-sidecar
spec:
  podSelector:
    matchLabels: {egress-probe: sidecar}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {protocol: TCP, port: 9477}
      from:
        # Prometheus: OpenShift's, and kube-prometheus's.
        - namespaceSelector:
            matchLabels: {network.openshift.io/policy-group: monitoring}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
