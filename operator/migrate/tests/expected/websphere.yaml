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
  connectionTimeout: 3m
  maxConnections: 10
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: shop-orders
spec:
  address: jms/Orders
  aliases:
  - SHOP.ORDERS
  - /SHOP.ORDERS
  brokerRef:
    name: main
