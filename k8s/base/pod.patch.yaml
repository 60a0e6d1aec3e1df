# What every pod of Weir has.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      # Weir never calls the Kubernetes API. Workload identity mounts a token of its own.
      automountServiceAccountToken: false
      # They would be variables named WEIR_*.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: weir
          envFrom:
            - configMapRef: {name: weir}
            - secretRef: {name: weir, optional: true}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
