# The certificate files of a control-plane node, at kubeadm's paths. It sends nothing and changes no
# file. Run it as a user that can read the keys.
#
#   egress-probe check --config control-plane.yaml   # before and after an upgrade
#   egress-probe run   --config control-plane.yaml   # on a schedule
#
# Each probe's expiry is in egress_probe_cert_expiry_timestamp_seconds.

interval: 10m

probes:
  # The other members connect by this name and address. Put in this node's own.
  - name: etcd-peer
    cert: /etc/kubernetes/pki/etcd/peer.crt
    key: /etc/kubernetes/pki/etcd/peer.key
    san: [master-0.example.com, 10.0.0.10]
    # A chain is checked only against a bundle that is named in the probe itself.
    trust_bundle: /etc/kubernetes/pki/etcd/ca.crt
    # Where etcd has a user of its own: a renewal by root can leave files that it cannot read.
    readable_by: etcd

  - name: etcd-server
    cert: /etc/kubernetes/pki/etcd/server.crt
    key: /etc/kubernetes/pki/etcd/server.key
    san: [localhost, 127.0.0.1, 10.0.0.10]
    trust_bundle: /etc/kubernetes/pki/etcd/ca.crt
    readable_by: etcd

  # The kubelet keeps its certificate and key in one file, behind a link that rotation moves.
  - name: kubelet-client
    cert: /var/lib/kubelet/pki/kubelet-client-current.pem
    key: /var/lib/kubelet/pki/kubelet-client-current.pem
    trust_bundle: /etc/kubernetes/pki/ca.crt

  - name: kubelet-server
    cert: /var/lib/kubelet/pki/kubelet.crt
    key: /var/lib/kubelet/pki/kubelet.key

  # A bundle's expiry is the earliest among its CAs that have no newer replacement in it.
  - name: etcd-ca
    bundle: /etc/kubernetes/pki/etcd/ca.crt

  - name: cluster-ca
    bundle: /etc/kubernetes/pki/ca.crt
