# Amazon EKS, with IAM roles for service accounts or Pod Identity. Put in your own image, bucket,
# queue and roles.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: weir
resources:
  - ../../base
  - network.yaml
components:
  - ../../components/nats
  - ../../components/keda
  - ../../components/glue
images:
  - {name: weir, newName: registry.example.com/weir, newTag: 0.1.0}
configMapGenerator:
  - name: weir
    behavior: merge
    literals:
      - WEIR_LAKE=s3://my-lake
      - AWS_REGION=eu-west-1
patches:
  - path: identities.yaml
  - path: queue.yaml
