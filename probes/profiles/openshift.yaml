# Hosts: "Configuring your firewall" in the OpenShift documentation (openshift/openshift-docs),
# and the signature stores in openshift/cluster-update-keys.
description: Red Hat's registries and services, which every connected OpenShift cluster uses
probes:
  - name: quay
    target: https://quay.io/v2/
    needed_by: the nodes, for the release's images
    when: the release is not fully mirrored
    runs_on: node
    registry: quay.io
    answer: &registry {status: 401, header: {www-authenticate: '^Bearer realm='}}
  - name: quay-cdn
    target: https://cdn.quay.io/
    needed_by: the nodes, for the layers of Quay's images
    runs_on: node
    registry: quay.io
  - name: quay-cdn01
    target: https://cdn01.quay.io/
    needed_by: the nodes, for the layers of Quay's images
    runs_on: node
    registry: quay.io
  - name: quay-cdn02
    target: https://cdn02.quay.io/
    needed_by: the nodes, for the layers of Quay's images
    runs_on: node
    registry: quay.io
  - name: quay-cdn03
    target: https://cdn03.quay.io/
    needed_by: the nodes, for the layers of Quay's images
    runs_on: node
    registry: quay.io
  - name: quay-cdn04
    target: https://cdn04.quay.io/
    needed_by: the nodes, for the layers of Quay's images
    runs_on: node
    registry: quay.io
  - name: quay-cdn05
    target: https://cdn05.quay.io/
    needed_by: the nodes, for the layers of Quay's images
    runs_on: node
    registry: quay.io
  - name: quay-cdn06
    target: https://cdn06.quay.io/
    needed_by: the nodes, for the layers of Quay's images
    runs_on: node
    registry: quay.io
  - name: quay-s3
    target: https://quayio-production-s3.s3.amazonaws.com/
    needed_by: the nodes, for the layers that Quay serves from S3
    runs_on: node
    registry: quay.io
    answer: {header: {x-amz-request-id: .}}
  - name: redhat-registry
    target: https://registry.redhat.io/v2/
    needed_by: the nodes, for operator catalogues and Red Hat's images
    runs_on: node
    registry: registry.redhat.io
    answer: *registry
  - name: redhat-open-registry
    target: https://registry.access.redhat.com/v2/
    needed_by: the nodes, for the images of Red Hat's catalogue that need no credentials
    runs_on: node
    registry: registry.access.redhat.com
    answer: {header: {docker-distribution-api-version: registry/2}}
  - name: redhat-signatures
    target: https://access.redhat.com/
    needed_by: the nodes, for the signatures of images from registry.access.redhat.com
    runs_on: node
    registry: registry.access.redhat.com
  - name: openshift-api
    target: https://api.openshift.com/api/upgrades_info/v1/graph
    needed_by: the cluster-version operator, for updates
    answer: {header: {content-type: json}}
  - name: redhat-console
    target: https://console.redhat.com/
    needed_by: the Insights operator, and for the cluster's token
  - name: redhat-sso
    target: https://sso.redhat.com/auth/realms/redhat-external/.well-known/openid-configuration
    needed_by: clients of console.redhat.com, to sign in
    answer: {status: 200, header: {content-type: json}}
  - name: openshift-mirror
    target: https://mirror.openshift.com/
    needed_by: the cluster-version operator, for release signatures
    one_of: signatures
  - name: openshift-rhcos
    target: https://rhcos.mirror.openshift.com/
    needed_by: machines that download an RHCOS image
    runs_on: node
  - name: openshift-signatures
    target: https://storage.googleapis.com/openshift-release/
    needed_by: the cluster-version operator, for release signatures
    one_of: signatures
    answer: {header: {x-guploader-uploadid: .}}
  - name: telemetry-infogw
    target: https://infogw.api.openshift.com/
    needed_by: the telemeter client
    when: telemetry is on
    optional: true
  - name: telemetry-api
    target: https://api.access.redhat.com/
    needed_by: the Insights clients
    when: telemetry is on
    optional: true
  - name: telemetry-cert-api
    target: tcp://cert-api.access.redhat.com:443
    own_ca: '^Red Hat Entitlement '
    needed_by: the Insights clients
    when: telemetry is on
    optional: true
