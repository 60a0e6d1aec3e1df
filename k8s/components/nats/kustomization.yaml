# Three NATS servers. They ask for no login: the network policy is all that guards them.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [nats.yaml]
configMapGenerator:
  - name: weir
    behavior: merge
    literals:
      - WEIR_NATS=nats://nats-0.nats:4222,nats://nats-1.nats:4222,nats://nats-2.nats:4222
      - WEIR_NATS_REPLICAS=3
