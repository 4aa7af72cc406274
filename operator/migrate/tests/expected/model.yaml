apiVersion: weir.dev/v1
kind: Broker
metadata:
  name: main
spec: {}
---
apiVersion: weir.dev/v1
kind: User
metadata:
  name: app
spec:
  brokerRef:
    name: main
  permissions:
  - address: "*"
    allow:
    - Send
    - Receive
    - Browse
    - Manage
---
apiVersion: weir.dev/v1
kind: ConnectionFactory
metadata:
  name: shop-factory
spec:
  aliases:
  - jms/ShopFactory
  brokerRef:
    name: main
  prefetch: 10
  transactionTimeout: 1h
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: orders
spec:
  address: jms/Orders
  aliases:
  - Shop!Orders
  brokerRef:
    name: main
  distributed: false
  maximumMessageSize: 65536
  order: Arrival
---
apiVersion: weir.dev/v1
kind: Topic
metadata:
  name: prices
spec:
  address: jms/Prices
  aliases:
  - Shop!Prices
  brokerRef:
    name: main
