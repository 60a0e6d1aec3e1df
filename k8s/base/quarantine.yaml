apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-quarantine
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-quarantine
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: quarantine}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: quarantine}
    spec:
      serviceAccountName: weir-quarantine
      containers:
        - name: weir
          image: weir
          args: [serve, quarantine]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1536Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir-quarantine
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: quarantine}
