# One identity for each service, with the grants that `weir policy azure` prints for it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-ingestor
  annotations:
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000001
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-validator
  annotations:
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000002
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-quarantine
  annotations:
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000003
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-compactor
  annotations:
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000004
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-aggregator
  annotations:
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000005
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-publisher
  annotations:
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000006
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-janitor
  annotations:
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000007
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-console
  annotations:
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000008
