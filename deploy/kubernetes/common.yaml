# What the three StatefulSets share.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: each
spec:
  podManagementPolicy: Parallel # a replica that cannot start must not hold up the others
  minReadySeconds: 30 # a rollout stops at a pod that starts and then exits, as on a wrong table
  template:
    spec:
      terminationGracePeriodSeconds: 40 # longer than SHUTDOWN_TIMEOUT
      enableServiceLinks: false # a service named "writer" would set WRITER_* variables
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: daemon
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe: # not /readyz: a restart does nothing for a back end that is away
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # Not /readyz either. A rollout waits for each pod, so it would stall while a back end is
          # away, even if the new settings are the remedy. No traffic depends on readiness.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: routes, mountPath: /etc/headrace, readOnly: true}
      volumes:
        - name: tmp # in memory, since a TLS key passes through it
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
