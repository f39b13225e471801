apiVersion: v1
kind: Service
metadata:
  name: headrace-enricher
  labels: {app.kubernetes.io/name: headrace-enricher}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # so that Prometheus sees a pod as down, not as gone
  selector: {app.kubernetes.io/name: headrace-enricher}
  ports:
    - {name: http, port: 9473}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: headrace-enricher
spec:
  serviceName: headrace-enricher
  selector:
    matchLabels: {app.kubernetes.io/name: headrace-enricher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: headrace-enricher}
    spec:
      containers:
        - name: daemon
          image: headrace-enricher
          ports:
            - {name: http, containerPort: 9473}
          envFrom:
            - secretRef: {name: headrace-enricher}
          env:
            - name: ORDINAL
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - {name: ENRICHER_SHARE, value: "$(ORDINAL)/1"} # kustomize puts in the replica count
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "2", memory: 512Mi}
      volumes:
        - name: routes
          configMap: {name: headrace-enricher, optional: true}
