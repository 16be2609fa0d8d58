# The probes, and the CAs that they trust. Every manifest in this folder mounts both.
apiVersion: v1
kind: ConfigMap
metadata:
  name: egress-probe
data:
  # Running pods reload this when it changes.
  config.yaml: |
    # Fails in a container that was given no proxy variables. Without a proxy, write: direct
    expect_route: proxy
    # While the ConfigMap below is empty, the image's CA bundle is used, with a warning. To trust
    # only those, remove these two lines.
    trust_bundle: /var/run/configmaps/trusted-ca-bundle/tls-ca-bundle.pem
    bundle_optional: true
    interval: 30s
    probes:
      - name: gcp-iam-rest
        target: https://iam.googleapis.com/
      - name: gcp-iam-grpc
        target: grpc://iam.googleapis.com/google.iam.admin.v1.IAM/GetRole
        deadline: 2m
---
# OpenShift fills this with the cluster's CA bundle. Elsewhere, add your own under ca-bundle.crt.
apiVersion: v1
kind: ConfigMap
metadata:
  name: egress-probe-trusted-ca
  labels:
    config.openshift.io/inject-trusted-cabundle: "true"
