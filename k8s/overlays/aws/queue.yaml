# The queue that the bucket sends its events to.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-ingestor
spec:
  template:
    spec:
      containers:
        - name: weir
          env:
            - name: WEIR_SQS
              value: https://sqs.eu-west-1.amazonaws.com/111122223333/weir-landing
