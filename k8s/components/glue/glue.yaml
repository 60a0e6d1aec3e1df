apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-glue
---
# It serves nothing, so it has no probes, and a moment without it harms nobody.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-glue
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: glue}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: glue}
    spec:
      serviceAccountName: weir-glue
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: weir
          image: weir
          args: [glue, sync, --watch]
          envFrom:
            - configMapRef: {name: weir}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
