apiVersion: weir.dev/v1
kind: Broker
metadata:
  name: main
spec:
  allowAnonymous: true # for a trial on loopback; in a cluster, declare a User
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: orders
spec:
  brokerRef: {name: main}
  redelivery: {limit: 2, delay: 1s} # three deliveries in all
  errorDestination: orders-failed
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: orders-failed
spec:
  brokerRef: {name: main}
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: invoices
spec:
  brokerRef: {name: main}
