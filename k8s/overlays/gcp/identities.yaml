# One identity for each service, with the grants that `weir policy gcp` prints for it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-ingestor
  annotations:
    iam.gke.io/gcp-service-account: weir-ingestor@my-project.iam.gserviceaccount.com
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-validator
  annotations:
    iam.gke.io/gcp-service-account: weir-validator@my-project.iam.gserviceaccount.com
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-quarantine
  annotations:
    iam.gke.io/gcp-service-account: weir-quarantine@my-project.iam.gserviceaccount.com
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-compactor
  annotations:
    iam.gke.io/gcp-service-account: weir-compactor@my-project.iam.gserviceaccount.com
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-aggregator
  annotations:
    iam.gke.io/gcp-service-account: weir-aggregator@my-project.iam.gserviceaccount.com
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-publisher
  annotations:
    iam.gke.io/gcp-service-account: weir-publisher@my-project.iam.gserviceaccount.com
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-janitor
  annotations:
    iam.gke.io/gcp-service-account: weir-janitor@my-project.iam.gserviceaccount.com
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-console
  annotations:
    iam.gke.io/gcp-service-account: weir-console@my-project.iam.gserviceaccount.com
