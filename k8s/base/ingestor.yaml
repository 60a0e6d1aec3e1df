apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-ingestor
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-ingestor
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: ingestor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: ingestor}
    spec:
      serviceAccountName: weir-ingestor
      containers:
        - name: weir
          image: weir
          args: [serve, ingestor]
          env:
            - name: WEIR_WEBHOOK_TOKEN
              valueFrom:
                secretKeyRef: {name: weir-webhook, key: token, optional: true}
          # The Service takes a moment to stop sending requests.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1536Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir-ingestor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: ingestor}
---
apiVersion: v1
kind: Service
metadata:
  name: weir-ingestor
spec:
  selector: {app.kubernetes.io/name: weir, app.kubernetes.io/component: ingestor}
  ports:
    - {name: http, port: 80, targetPort: http}
