apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-validator
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-validator
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: validator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: validator}
    spec:
      serviceAccountName: weir-validator
      containers:
        - name: weir
          image: weir
          args: [serve, validator]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1536Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir-validator
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: validator}
