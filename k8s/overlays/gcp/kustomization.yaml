# Google Kubernetes Engine, with Workload Identity. Put in your own image, bucket and accounts.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: weir
resources:
  - ../../base
  - network.yaml
components:
  - ../../components/nats
  - ../../components/keda
images:
  - {name: weir, newName: registry.example.com/weir, newTag: 0.1.0}
configMapGenerator:
  - name: weir
    behavior: merge
    literals:
      - WEIR_LAKE=gs://my-lake
patches:
  - path: identities.yaml
