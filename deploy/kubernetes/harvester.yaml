apiVersion: v1
kind: Service
metadata:
  name: headrace-harvester
  labels: {app.kubernetes.io/name: headrace-harvester}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # so that Prometheus sees a pod as down, not as gone
  selector: {app.kubernetes.io/name: headrace-harvester}
  ports:
    - {name: http, port: 9472}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: headrace-harvester
spec:
  serviceName: headrace-harvester
  selector:
    matchLabels: {app.kubernetes.io/name: headrace-harvester}
  template:
    metadata:
      labels: {app.kubernetes.io/name: headrace-harvester}
    spec:
      containers:
        - name: daemon
          image: headrace-harvester
          ports:
            - {name: http, containerPort: 9472}
          envFrom:
            - secretRef: {name: headrace-harvester}
          env:
            - name: ORDINAL
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - {name: HARVESTER_SHARE, value: "$(ORDINAL)/1"} # kustomize puts in the replica count
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
      volumes:
        - name: routes
          configMap: {name: headrace-harvester, optional: true}
