# Scales the services that do the heavy work by the messages that wait for them. Needs KEDA.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [scaling.yaml]
