# Pods get their tokens from GKE's metadata server, whose address depends on the data plane.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: weir-identity
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: weir}
  policyTypes: [Egress]
  egress:
    - to: [{ipBlock: {cidr: 169.254.169.254/32}}]
      ports: [{port: 80}]
    - to: [{ipBlock: {cidr: 169.254.169.252/32}}]
      ports: [{port: 988}]
