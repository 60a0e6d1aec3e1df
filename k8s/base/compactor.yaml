apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-compactor
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-compactor
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: compactor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: compactor}
    spec:
      serviceAccountName: weir-compactor
      containers:
        - name: weir
          image: weir
          args: [serve, compactor]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1536Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir-compactor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: compactor}
