# One check from inside a running pod, with the operator's own proxy variables and CAs, and no
# restart. With --target, process 1 is the operator:
#
#   kubectl debug POD --target=CONTAINER --image=registry.example.com/egress-probe:0.1.0 \
#     --profile=restricted --custom=ephemeral.yaml --attach -- \
#     egress-probe check --pid 1 https://iam.googleapis.com/
securityContext:
  readOnlyRootFilesystem: true
  # Only the operator's own user may read its environment. OpenShift assigns both the same one.
  # Elsewhere, unless the pod sets them for all of its containers, give the operator's here:
  # runAsUser: 1000
  # runAsGroup: 1000
