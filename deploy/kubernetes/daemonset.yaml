# One pod on each control-plane node, on the pod network. It fits the restricted SCC.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: egress-probe-pod-network
spec:
  selector:
    matchLabels: {egress-probe: pod-network}
  template:
    metadata:
      labels: {egress-probe: pod-network}
    spec:
      automountServiceAccountToken: false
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
            - {name: egress-probe, containerPort: 9477}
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
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: egress-probe-pod-network
spec:
  podSelector:
    matchLabels: {egress-probe: pod-network}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {protocol: TCP, port: 9477}
      from:
        # Prometheus: OpenShift's, and kube-prometheus's.
        - namespaceSelector:
            matchLabels: {network.openshift.io/policy-group: monitoring}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
  # Open, for DNS, the proxy and every target.
  egress:
    - {}
