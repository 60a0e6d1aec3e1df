apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-aggregator
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-aggregator
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: aggregator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: aggregator}
    spec:
      serviceAccountName: weir-aggregator
      containers:
        - name: weir
          image: weir
          args: [serve, aggregator]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            # Two queries at their limit, and the service itself.
            limits: {memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir-aggregator
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: aggregator}
