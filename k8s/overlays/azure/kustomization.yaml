# Azure Kubernetes Service, with Workload ID. Put in your own image, account and client ids.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: weir
resources:
  - ../../base
components:
  - ../../components/nats
  - ../../components/keda
images:
  - {name: weir, newName: registry.example.com/weir, newTag: 0.1.0}
configMapGenerator:
  - name: weir
    behavior: merge
    literals:
      - WEIR_LAKE=az://lake
      - AZURE_STORAGE_ACCOUNT=myaccount
patches:
  - path: identities.yaml
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/metadata/labels/azure.workload.identity~1use
        value: "true"
