# Orders arrive in `orders`. A bridge moves the urgent ones to `orders-urgent`.
apiVersion: weir.dev/v1
kind: MessageQuota
metadata:
  name: shop
spec:
  brokerRef: {name: main}
  bytesMaximum: 1Gi
  messagesMaximum: 1000000
---
apiVersion: weir.dev/v1
kind: DestinationTemplate
metadata:
  name: standard
spec:
  quotaRef: {name: shop}
  # Producers are slowed from the high threshold until the backlog falls to the low one.
  messages: {thresholdHigh: 100000, thresholdLow: 50000}
  maximumMessageSize: 1Mi
  redelivery: {limit: 5, delay: 10s}
  errorDestination: orders-failed
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: orders
spec:
  brokerRef: {name: main}
  templateRef: {name: standard}
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: orders-urgent
spec:
  brokerRef: {name: main}
  templateRef: {name: standard}
  redelivery: {delay: 1s}
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: orders-failed
spec:
  brokerRef: {name: main}
---
apiVersion: weir.dev/v1
kind: Topic
metadata:
  name: prices
spec:
  brokerRef: {name: main}
  overrides: {timeToLive: 1h}
---
apiVersion: weir.dev/v1
kind: Bridge
metadata:
  name: urgent
spec:
  brokerRef: {name: main}
  source: {address: orders}
  target: {address: orders-urgent}
  selector: "urgent = TRUE"
