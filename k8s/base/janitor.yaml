apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-janitor
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-janitor
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: janitor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: janitor}
    spec:
      serviceAccountName: weir-janitor
      containers:
        - name: weir
          image: weir
          args: [serve, janitor]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1536Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir-janitor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: janitor}
