# What the egress-probe service checks. It reloads this file when it changes, and keeps the last
# valid config if the new one is invalid. To try an edit without sending anything:
#
#   egress-probe check --config /etc/egress-probe/config.yaml --dry-run
#
# The proxy comes from proxy.env beside this file, which only root can read.

interval: 30s

# To let Prometheus scrape from another host:
# listen: ":9477"

# To fail when a probe would not take the proxy:
# expect_route: proxy

# Nothing is sent until there is a probe here.
probes:
  # - name: registry
  #   target: https://quay.io/v2/

  # - name: gcp-iam
  #   target: grpc://iam.googleapis.com/google.iam.admin.v1.IAM/GetRole
  #   deadline: 2m
