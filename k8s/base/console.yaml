apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-console
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-console
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: console}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: console}
    spec:
      serviceAccountName: weir-console
      containers:
        - name: weir
          image: weir
          args: [serve, console]
          env:
            - {name: WEIR_CONSOLE_TOKENS, value: /etc/weir/console/tokens}
          volumeMounts:
            - {name: tokens, mountPath: /etc/weir/console, readOnly: true}
          # The Service takes a moment to stop sending requests.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            # Two queries at their limit, and the service itself.
            limits: {memory: 2Gi}
      volumes:
        - name: tokens
          secret: {secretName: weir-console, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir-console
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: console}
---
apiVersion: v1
kind: Service
metadata:
  name: weir-console
spec:
  selector: {app.kubernetes.io/name: weir, app.kubernetes.io/component: console}
  ports:
    - {name: http, port: 80, targetPort: http}
