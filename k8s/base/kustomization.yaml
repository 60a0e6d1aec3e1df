apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: weir
resources:
  - namespace.yaml
  - network.yaml
  - setup.yaml
  - ingestor.yaml
  - validator.yaml
  - quarantine.yaml
  - compactor.yaml
  - aggregator.yaml
  - publisher.yaml
  - janitor.yaml
  - console.yaml
patches:
  - path: pod.patch.yaml
    target: {kind: Deployment|Job}
  - path: service.patch.yaml
    target: {kind: Deployment}
configMapGenerator:
  - name: weir
    literals:
      - WEIR_LAKE=s3://my-lake
      - WEIR_NATS=nats://nats:4222
      - WEIR_LISTEN=0.0.0.0:8080
      - WEIR_LOG_FORMAT=json
      # Keep each service's memory limit at one and a half times this.
      - WEIR_MEMORY=1GiB
      - TMPDIR=/tmp
