# One broker. In a cluster, clients reach it at the Service `main`; under `weir run`, at 127.0.0.1:5672.
apiVersion: weir.dev/v1
kind: Broker
metadata:
  name: main
spec:
  # With 3, it outlives the loss of a pod or a volume. This can be changed later, with the messages in place.
  replicas: 1
  storage:
    size: 10Gi
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 256Mi}
---
# The password is generated: into the Secret `app` in a cluster, and into the data folder under `weir run`.
apiVersion: weir.dev/v1
kind: User
metadata:
  name: app
spec:
  brokerRef: {name: main}
  permissions:
    - address: "*"
      allow: [Send, Receive, Browse, Manage]
