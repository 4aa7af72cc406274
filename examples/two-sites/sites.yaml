# Two brokers, and a bridge that moves orders from one to the other exactly once.
#   kubectl apply -f examples/two-sites
# The operator gives the bridge a login on `warehouse` that can only send to `picking`.
apiVersion: weir.dev/v1
kind: Broker
metadata:
  name: shop
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: outbox
spec:
  brokerRef: {name: shop}
---
apiVersion: weir.dev/v1
kind: User
metadata:
  name: till
spec:
  brokerRef: {name: shop}
  permissions:
    - address: outbox
      allow: [Send]
---
apiVersion: weir.dev/v1
kind: Broker
metadata:
  name: warehouse
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: picking
spec:
  brokerRef: {name: warehouse}
---
apiVersion: weir.dev/v1
kind: User
metadata:
  name: picker
spec:
  brokerRef: {name: warehouse}
  permissions:
    - address: picking
      allow: [Receive]
---
apiVersion: weir.dev/v1
kind: Bridge
metadata:
  name: orders
spec:
  brokerRef: {name: shop}
  source: {address: outbox}
  target: {address: picking, brokerRef: {name: warehouse}}
