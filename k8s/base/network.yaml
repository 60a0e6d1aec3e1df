# Whatever these policies do not allow is denied to Weir's pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: weir
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: weir}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {weir-metrics: allowed}
      ports: [{port: http}]
  # By port, since a policy cannot name a host.
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53}
        - {port: 443} # The bucket, the cloud's tokens and queues, and the alert webhook.
        - {port: 4222} # NATS.
        - {port: 4318} # Traces.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: weir-web
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: weir}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [ingestor, console]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {weir-web: allowed}
      ports: [{port: http}]
