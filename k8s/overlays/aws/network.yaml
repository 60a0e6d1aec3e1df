# With EKS Pod Identity, pods get their credentials from an agent on their node.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: weir-identity
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: weir}
  policyTypes: [Egress]
  egress:
    - to: [{ipBlock: {cidr: 169.254.170.23/32}}, {ipBlock: {cidr: "fd00:ec2::23/128"}}]
      ports: [{port: 80}]
