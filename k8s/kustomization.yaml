# Weir and a NATS cluster, on any Kubernetes. docs/deployment.md is the manual.
#
# The resources are in base/, since kustomize lets no overlay build on a folder above it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: weir
resources: [base]
components: [components/nats]
