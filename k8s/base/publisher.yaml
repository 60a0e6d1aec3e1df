apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-publisher
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-publisher
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: publisher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: publisher}
    spec:
      serviceAccountName: weir-publisher
      containers:
        - name: weir
          image: weir
          args: [serve, publisher]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1536Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir-publisher
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: publisher}
