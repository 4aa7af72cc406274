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
  name: jms-shop-factory
spec:
  aliases:
  - jms/ShopFactory
  brokerRef:
    name: main
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: orders
spec:
  address: jms/Orders
  aliases:
  - ORDERS
  brokerRef:
    name: main
  errorDestination: _SYSTEM.Exception.Destination
  messages:
    maximum: 5000
  redelivery:
    limit: 4
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: system-exception-destination
spec:
  address: _SYSTEM.Exception.Destination
  brokerRef:
    name: main
