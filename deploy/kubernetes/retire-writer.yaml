# Run this after scaling the writers down, once for each ordinal that went. It is written for
# ordinal 1: change the two marked lines and the image. See docs/operations.md.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: headrace-retire-writer-
spec:
  template:
    spec:
      restartPolicy: OnFailure
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: daemon
          image: registry.example/headrace-writer:0.1.0
          args: [run, --once]
          envFrom:
            - secretRef: {name: headrace-writer}
          env:
            - {name: WRITER_MQTT_CLIENT_ID, value: headrace-writer-1} # the ordinal
            # The writer drops the subscriptions that it no longer names, and so leaves the group.
            - {name: WRITER_MQTT_TOPICS, value: headrace/retired}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "2", memory: 512Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: spool, mountPath: /var/lib/headrace}
            - {name: tmp, mountPath: /tmp}
            - {name: routes, mountPath: /etc/headrace, readOnly: true}
      volumes:
        - name: spool
          persistentVolumeClaim: {claimName: spool-headrace-writer-1} # the ordinal
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
        - name: routes # the same routes without their mqtt_topics, so that the variable counts
          configMap: {name: headrace-writer-retired, optional: true}
