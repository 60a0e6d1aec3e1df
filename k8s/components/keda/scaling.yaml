# The only service that goes to zero: it keeps no timer, and a message announces each piece of work.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: weir-validator
spec:
  scaleTargetRef: {name: weir-validator}
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 5
  cooldownPeriod: 300
  # If the broker is down or has lost the consumer, one validator sweeps, and makes it again.
  fallback: {failureThreshold: 3, replicas: 1}
  triggers:
    - type: nats-jetstream
      metadata:
        natsServerMonitoringEndpoint: nats.weir.svc:8222
        account: $G
        stream: WEIR_INGESTED
        consumer: validator
        lagThreshold: "4"
    # Only a sweep finds the work whose message was lost, and only a running validator sweeps.
    - type: cron
      metadata:
        timezone: Etc/UTC
        start: 0,30 * * * *
        end: 1,31 * * * *
        desiredReplicas: "1"
---
# Never zero: it takes the webhook, polls the queue and lists landing.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: weir-ingestor
spec:
  scaleTargetRef: {name: weir-ingestor}
  minReplicaCount: 1
  maxReplicaCount: 6
  triggers:
    - type: nats-jetstream
      metadata:
        natsServerMonitoringEndpoint: nats.weir.svc:8222
        account: $G
        stream: WEIR_NOTIFICATIONS
        consumer: ingestor
        lagThreshold: "50"
    - type: nats-jetstream
      metadata:
        natsServerMonitoringEndpoint: nats.weir.svc:8222
        account: $G
        stream: WEIR_LANDED
        consumer: ingestor
        lagThreshold: "50"
---
# Never zero: it waits for leases and commits on timers, holding no message meanwhile. One replica
# loads one dataset, so more replicas than busy datasets gain nothing.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: weir-compactor
spec:
  scaleTargetRef: {name: weir-compactor}
  minReplicaCount: 1
  maxReplicaCount: 4
  triggers:
    - type: nats-jetstream
      metadata:
        natsServerMonitoringEndpoint: nats.weir.svc:8222
        account: $G
        stream: WEIR_CLEARED
        consumer: compactor
        lagThreshold: "100"
---
# Never zero: a gold run that has to wait holds no message either.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: weir-aggregator
spec:
  scaleTargetRef: {name: weir-aggregator}
  minReplicaCount: 1
  maxReplicaCount: 4
  triggers:
    - type: nats-jetstream
      metadata:
        natsServerMonitoringEndpoint: nats.weir.svc:8222
        account: $G
        stream: WEIR_PUBLISHED
        consumer: aggregator
        lagThreshold: "20"
