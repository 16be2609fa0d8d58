# One pod on each control-plane node, on the node's own network: the route that the kubelet and
# CRI-O take. No NetworkPolicy applies there, so the node's firewall decides who reaches port 9477.
# Outside OpenShift the namespace needs the label pod-security.kubernetes.io/enforce=privileged.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: egress-probe-host-network
spec:
  selector:
    matchLabels: {egress-probe: host-network}
  template:
    metadata:
      labels: {egress-probe: host-network}
    spec:
      automountServiceAccountToken: false
      serviceAccountName: egress-probe-host-network
      hostNetwork: true
      # The node's resolver, not the cluster's.
      dnsPolicy: Default
      # Control-plane nodes. kubectl warns of the first label, which older OpenShift nodes need.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: node-role.kubernetes.io/master, operator: Exists}]
              - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      tolerations:
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      containers:
        - name: egress-probe
          image: registry.example.com/egress-probe:0.1.0
          args:
            - run
            - --config=/etc/egress-probe/config.yaml
            - --listen=:9477
            - --log-format=json
            - --state-dir=/var/lib/egress-probe
          envFrom:
            # HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
            - secretRef: {name: egress-probe-proxy, optional: true}
          ports:
            - {name: egress-probe, containerPort: 9477, hostPort: 9477}
          # Neither depends on what the probes find.
          livenessProbe:
            httpGet: {path: /healthz, port: egress-probe}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: egress-probe}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 20Mi}
            # No CPU limit: throttling would be measured as the route's latency.
            limits: {memory: 64Mi}
          # No runAsUser: OpenShift assigns one, and elsewhere the image's applies.
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: egress-probe, mountPath: /etc/egress-probe, readOnly: true}
            - name: egress-probe-trusted-ca
              mountPath: /var/run/configmaps/trusted-ca-bundle
              readOnly: true
            - {name: egress-probe-state, mountPath: /var/lib/egress-probe}
      volumes:
        # Incidents survive a container restart, but are deleted with the pod.
        - name: egress-probe-state
          emptyDir: {}
        - name: egress-probe
          configMap: {name: egress-probe}
        - name: egress-probe-trusted-ca
          configMap:
            name: egress-probe-trusted-ca
            optional: true
            items:
              - {key: ca-bundle.crt, path: tls-ca-bundle.pem}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: egress-probe-host-network
---
# OpenShift's restricted SCC, plus the host's network.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: egress-probe-host-network
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [hostnetwork-v2]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: egress-probe-host-network
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: egress-probe-host-network}
subjects:
  - {kind: ServiceAccount, name: egress-probe-host-network}
