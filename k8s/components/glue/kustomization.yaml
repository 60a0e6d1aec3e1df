# Keeps the Glue entries by which Athena reads the tables.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [glue.yaml]
