apiVersion: weir.dev/v1
kind: Broker
metadata:
  name: main
spec:
  allowAnonymous: true # for a trial on loopback, so that the `weir` command needs no login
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
---
apiVersion: weir.dev/v1
kind: ConnectionFactory
metadata:
  name: billing
spec:
  brokerRef: {name: main}
  maxSessions: 5 # for each connection
---
apiVersion: weir.dev/v1
kind: User
metadata:
  name: billing
spec:
  brokerRef: {name: main}
  connectionFactoryRef: {name: billing}
  permissions:
    - {address: orders, allow: [Receive]}
    - {address: invoices, allow: [Send]}
---
apiVersion: v1
kind: Secret # in a cluster, leave this out and the operator makes one
metadata:
  name: billing
stringData:
  password: for-a-trial
