# Creates the streams and consumers, which KEDA reads before any validator runs.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-setup
---
apiVersion: batch/v1
kind: Job
metadata:
  name: weir-setup
spec:
  # A Job cannot be changed, so it makes way for that of the next apply.
  ttlSecondsAfterFinished: 60
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: setup}
    spec:
      serviceAccountName: weir-setup
      restartPolicy: OnFailure
      containers:
        - name: weir
          image: weir
          args: [nats, setup, --wait=5m]
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
