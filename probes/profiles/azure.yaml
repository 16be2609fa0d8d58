# Hosts: "Configuring your firewall" in the OpenShift documentation (openshift/openshift-docs),
# and the list of clouds in the Azure SDK (autorest/azure/environments.go in Azure/go-autorest).
description: Azure's APIs in the public cloud, as an OpenShift cluster calls them
parameters:
  region:
    description: any region; it changes nothing, since these hosts are global
    optional: true
  storage_account:
    description: an existing storage account, probed in place of those that the cluster creates
    default: rhcos
probes:
  - name: azure-management
    target: https://management.azure.com/subscriptions?api-version=2020-01-01
    needed_by: the machine API, the cloud controller, the ingress operator and the disk driver
    answer: {status: 401, header: {www-authenticate: '^Bearer authorization_uri='}}
  - name: azure-login
    target: https://login.microsoftonline.com/common/.well-known/openid-configuration
    needed_by: every operator that calls Azure, for its tokens
    answer: &request-id {header: {x-ms-request-id: .}}
  - name: azure-blob
    target: https://{storage_account}.blob.core.windows.net/
    needed_by: the image registry, and the bootstrap machine for its Ignition file
    domain: blob.core.windows.net
    answer: *request-id
