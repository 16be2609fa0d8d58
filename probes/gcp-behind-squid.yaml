# An OpenShift cluster on GCP behind Squid with ssl-bump.
#
# The cloud-credential operator calls IAM by gRPC, which needs HTTP/2. Squid's bump port speaks
# only HTTP/1.1, so the operator logs "context deadline exceeded" every two minutes while curl
# works. These probes make both kinds of call, the way the operator does.
#
#   egress-probe check --config gcp-behind-squid.yaml --dry-run   # show the routes, send nothing
#   egress-probe check --config gcp-behind-squid.yaml             # once
#   egress-probe run   --config gcp-behind-squid.yaml             # on a schedule, with metrics

# Leave these two out to take HTTPS_PROXY and NO_PROXY from the environment, as the operator does.
proxy: http://egress@proxy.corp.example:3129
no_proxy: [.cluster.local, .svc, 10.0.0.0/16, 169.254.169.254, metadata.google.internal]

# The password of the user in the URL above. It is read on every run, so it can be a mounted Secret.
proxy_password_file: /etc/egress-probe/proxy-password

# The bundle that the operator mounts. Only these CAs are trusted.
trust_bundle: /var/run/configmaps/trusted-ca-bundle/tls-ca-bundle.pem
# The operator reads it once, at its start: warn when a fixed bundle still needs a restart.
bundle_loaded_once: true

# Fail if a probe would go direct, as in a container that was given no proxy variables.
expect_route: proxy
interval: 30s

probes:
  # What curl tests. Without credentials Google answers 401 or 403, which shows that the path works.
  - name: iam-rest
    target: https://iam.googleapis.com/v1/roles/viewer

  # What the operator does. Behind ssl-bump this fails at once, with proxy.no_http2.
  - name: iam-grpc
    target: grpc://iam.googleapis.com/google.iam.admin.v1.IAM/GetRole
    deadline: 2m

  # Where the operator gets its token.
  - name: oauth2
    target: https://oauth2.googleapis.com/token
    interval: 1m
