# Adds the probe to an operator's pod. Put your operator's container name in the two marked places:
#
#   kubectl patch deployment cloud-credential-operator --patch-file sidecar-patch.yaml
metadata:
  annotations:
    # OpenShift gives proxy variables only to the containers named here. No spaces.
    config.openshift.io/inject-proxy: cloud-credential-operator,egress-probe # Your operator
spec:
  template:
    metadata:
      labels: {egress-probe: sidecar}
    spec:
      containers:
        # Named only so that it stays first, the default for `logs` and `exec`.
        - name: cloud-credential-operator # Your operator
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
          # No readiness or liveness probe: either could take the operator's pod out of service.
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
