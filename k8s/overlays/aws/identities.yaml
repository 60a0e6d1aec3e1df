# One identity for each service, with the grants that `weir policy aws` prints for it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-ingestor
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/weir-ingestor
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-validator
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/weir-validator
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-quarantine
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/weir-quarantine
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-compactor
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/weir-compactor
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-aggregator
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/weir-aggregator
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-publisher
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/weir-publisher
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-janitor
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/weir-janitor
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-console
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/weir-console
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-glue
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/weir-glue
