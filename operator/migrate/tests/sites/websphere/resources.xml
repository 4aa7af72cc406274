<?xml version="1.0" encoding="UTF-8"?>
<xmi:XMI xmi:version="2.0" xmlns:xmi="http://www.omg.org/XMI"
    xmlns:resources.jms="http://www.ibm.com/websphere/appserver/schemas/5.0/resources.jms.xmi"
    xmlns:resources.jms.mqseries="http://www.ibm.com/websphere/appserver/schemas/5.0/resources.jms.mqseries.xmi">
  <resources.jms:JMSProvider xmi:id="JMSProvider_1" name="WebSphere MQ JMS Provider">
    <factories xmi:type="resources.jms.mqseries:MQQueueConnectionFactory" xmi:id="Factory_1" name="ShopFactory"
        jndiName="jms/ShopFactory" queueManager="QM1">
      <connectionPool xmi:id="Pool_1" connectionTimeout="180" maxConnections="10"/>
    </factories>
    <factories xmi:type="resources.jms.mqseries:MQQueue" xmi:id="Queue_1" name="Orders" jndiName="jms/Orders"
        baseQueueName="SHOP.ORDERS"/>
  </resources.jms:JMSProvider>
</xmi:XMI>
