apiVersion: weir.dev/v1
kind: Broker
metadata:
  name: main
spec: {}
---
apiVersion: weir.dev/v1
kind: User
metadata:
  name: clerk
spec:
  brokerRef:
    name: main
  permissions:
  - address: shop.*
    allow:
    - Browse
    - Receive
  - address: shop.orders
    allow:
    - Send
---
apiVersion: weir.dev/v1
kind: ConnectionFactory
metadata:
  name: shop-factory
spec:
  aliases:
  - ShopFactory
  brokerRef:
    name: main
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: shop
spec:
  addressPattern: shop.>
  brokerRef:
    name: main
  onDemand:
    maximum: 50000
  redelivery:
    limit: 4
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: shop-orders
spec:
  address: shop.orders
  brokerRef:
    name: main
  exclusive: true
  messages:
    maximum: 1000
  redelivery:
    limit: 4
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: shop-audit
spec:
  address: shop.audit
  brokerRef:
    name: main
  bytes:
    maximum: 10485760
  copyFrom:
  - address: topic://shop.prices
    selector: amount > 100
  redelivery:
    limit: 4
  whenFull: DiscardOldest
---
apiVersion: weir.dev/v1
kind: Topic
metadata:
  name: shop-prices
spec:
  address: shop.prices
  brokerRef:
    name: main
  overrides:
    timeToLive: 30s
