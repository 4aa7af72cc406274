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
kind: Queue
metadata:
  name: shop-audit
spec:
  address: SHOP.AUDIT
  aliases:
  - /SHOP.AUDIT
  brokerRef:
    name: main
  copyFrom:
  - address: topic://shop/prices
  maximumMessageSize: 4194304
  messages:
    maximum: 5000
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: shop-backout
spec:
  address: SHOP.BACKOUT
  aliases:
  - /SHOP.BACKOUT
  brokerRef:
    name: main
  maximumMessageSize: 4194304
  messages:
    maximum: 5000
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: shop-orders
spec:
  address: SHOP.ORDERS
  aliases:
  - /SHOP.ORDERS
  - ORDERS
  - /ORDERS
  brokerRef:
    name: main
  errorDestination: SHOP.BACKOUT
  maximumMessageSize: 4194304
  messages:
    maximum: 20000
  redelivery:
    limit: 2
---
apiVersion: weir.dev/v1
kind: Topic
metadata:
  name: shop-prices
spec:
  address: shop/prices
  aliases:
  - PRICES
  brokerRef:
    name: main
