# What every service has. None sets `replicas`, so that applying again undoes no scaling.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      # A shutdown takes at most 20 s, after the 5 s that a service behind a Service first waits.
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: weir}
          matchLabelKeys: [app.kubernetes.io/component]
      containers:
        - name: weir
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 60
          # Patient, since a worker that is busy on every core is not dead.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Without a request, any pod that spills is first in line when the node's disk runs low.
          resources:
            requests: {ephemeral-storage: 1Gi}
            limits: {ephemeral-storage: 21Gi}
          volumeMounts:
            - {name: spill, mountPath: /tmp}
      volumes:
        # On disk: in memory it would count against the limit that spilling is there to keep.
        - name: spill
          emptyDir: {sizeLimit: 20Gi}
