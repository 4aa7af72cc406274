resources:
  JMSSystemResource:
    Shop:
      Target: server1
      JmsResource:
        ConnectionFactory:
          ShopFactory:
            JNDIName: jms/ShopFactory
        Queue:
          Orders:
            JNDIName: '@@PROP:orders.name@@'
            MaximumMessageSize: 65536
        Topic:
          Prices:
            JNDIName: jms/Prices
