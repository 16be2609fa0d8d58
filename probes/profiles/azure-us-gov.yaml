# Hosts: "Configuring your firewall" in the OpenShift documentation (openshift/openshift-docs),
# and the list of clouds in the Azure SDK (autorest/azure/environments.go in Azure/go-autorest).
description: Azure's APIs in Azure Government
parameters:
  region:
    description: any region; it changes nothing, since these hosts are global
    optional: true
  storage_account:
    description: an existing storage account, probed in place of those that the cluster creates
    optional: true
probes:
  - name: azure-management
    target: https://management.usgovcloudapi.net/subscriptions?api-version=2020-01-01
    needed_by: the machine API, the cloud controller, the ingress operator and the disk driver
    answer: {status: 401, header: {www-authenticate: '^Bearer authorization_uri='}}
  - name: azure-login
    target: https://login.microsoftonline.us/common/.well-known/openid-configuration
    needed_by: every operator that calls Azure, for its tokens
    answer: &request-id {header: {x-ms-request-id: .}}
  - name: azure-blob
    target: https://{storage_account}.blob.core.usgovcloudapi.net/
    needed_by: the image registry, and the bootstrap machine for its Ignition file
    domain: blob.core.usgovcloudapi.net
    answer: *request-id
