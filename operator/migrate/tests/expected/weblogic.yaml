apiVersion: weir.dev/v1
kind: Broker
metadata:
  name: main
spec:
  messages:
    maximum: 1000000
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
  sendTimeout: 2s
  transactionTimeout: 1h
---
apiVersion: weir.dev/v1
kind: MessageQuota
metadata:
  name: intake
spec:
  brokerRef:
    name: main
  bytesMaximum: 1073741824
  shared: true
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
  errorDestination: jms.Errors
  order: Arrival
  quotaRef:
    name: intake
  redelivery:
    delay: 5s
    limit: 3
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: shipments
spec:
  address: jms/Shipments
  aliases:
  - Shop!Shipments
  brokerRef:
    name: main
  distributed: false
  order: Arrival
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: errors
spec:
  address: jms.Errors
  aliases:
  - Shop!Errors
  brokerRef:
    name: main
  distributed: false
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
---
apiVersion: weir.dev/v1
kind: Bridge
metadata:
  name: to-warehouse
spec:
  batch:
    size: 10
  brokerRef:
    name: main
  preserveMessageProperties: false
  qualityOfService: DuplicateOkay
  reconnect:
    maximum: 1m
    minimum: 15s
  relay:
    api: Javax
    jars:
      path: /jars
  selector: region = 'EU'
  source:
    address: jms/Shipments
  started: false
  target:
    address: jms/Incoming
    jms:
      connectionFactory: jms/WarehouseFactory
      initialContextFactory: weblogic.jndi.WLInitialContextFactory
      url: t3://warehouse.example:7001
