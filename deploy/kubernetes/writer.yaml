apiVersion: v1
kind: Service
metadata:
  name: headrace-writer
  labels: {app.kubernetes.io/name: headrace-writer}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # so that Prometheus sees a pod as down, not as gone
  selector: {app.kubernetes.io/name: headrace-writer}
  ports:
    - {name: http, port: 9471}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: headrace-writer
spec:
  serviceName: headrace-writer
  selector:
    matchLabels: {app.kubernetes.io/name: headrace-writer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: headrace-writer}
    spec:
      containers:
        - name: daemon
          image: headrace-writer
          ports:
            - {name: http, containerPort: 9471}
          envFrom:
            - secretRef: {name: headrace-writer}
          env:
            - name: ORDINAL
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - {name: WRITER_MQTT_SHARE_GROUP, value: headrace}
            - {name: WRITER_MQTT_CLIENT_ID, value: "headrace-writer-$(ORDINAL)"}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "2", memory: 512Mi}
          volumeMounts:
            - {name: spool, mountPath: /var/lib/headrace}
      volumes:
        - name: routes
          configMap: {name: headrace-writer, optional: true}
  volumeClaimTemplates:
    - metadata: {name: spool}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi} # SPOOL_LIMIT, and room for SQLite's own pages and log
