<server>
  <variable name="depth" defaultValue="5000"/>
  <messagingEngine>
    <queue id="ORDERS" maxMessageDepth="${depth}"/>
  </messagingEngine>
  <jmsQueueConnectionFactory jndiName="jms/ShopFactory">
    <properties.wasJms userName="shop" password="hush-hush"/>
  </jmsQueueConnectionFactory>
  <jmsQueue id="orders" jndiName="jms/Orders">
    <properties.wasJms queueName="ORDERS"/>
  </jmsQueue>
  <jmsActivationSpec id="shop/OrderBean" maxEndpoints="8">
    <properties.wasJms destinationRef="orders"/>
  </jmsActivationSpec>
</server>
