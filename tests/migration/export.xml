<?xml version="1.0" encoding="UTF-8"?>
<JMSMessageExport>
  <mes:WLJMSMessage xmlns:mes="http://www.bea.com/WLS/JMS/Message">
    <mes:Header>
      <mes:JMSMessageID>ID:&lt;1.2.0></mes:JMSMessageID>
      <mes:JMSCorrelationID>order-1</mes:JMSCorrelationID>
      <mes:JMSDeliveryMode>PERSISTENT</mes:JMSDeliveryMode>
      <mes:JMSExpiration>0</mes:JMSExpiration>
      <mes:JMSPriority>7</mes:JMSPriority>
      <mes:JMSType>order</mes:JMSType>
      <mes:Properties>
        <mes:property name="amount"><mes:Float>5.5</mes:Float></mes:property>
        <mes:property name="JMS_BEA_UnitOfOrder"><mes:String>customer-1</mes:String></mes:property>
        <mes:property name="JMSXDeliveryCount"><mes:Int>2</mes:Int></mes:property>
      </mes:Properties>
    </mes:Header>
    <mes:Body><mes:Text> grüß &amp; dank </mes:Text></mes:Body>
  </mes:WLJMSMessage>
  <mes:WLJMSMessage xmlns:mes="http://www.bea.com/WLS/JMS/Message">
    <mes:Header/>
    <mes:Body><mes:Bytes>AP8C</mes:Bytes></mes:Body>
  </mes:WLJMSMessage>
  <mes:WLJMSMessage xmlns:mes="http://www.bea.com/WLS/JMS/Message">
    <mes:Header/>
    <mes:Body><mes:Map><mes:name-value name="size"><mes:Short>-2</mes:Short></mes:name-value></mes:Map></mes:Body>
  </mes:WLJMSMessage>
  <mes:WLJMSMessage xmlns:mes="http://www.bea.com/WLS/JMS/Message">
    <mes:Header/>
    <mes:Body><mes:Stream><mes:Char>c</mes:Char><mes:Long>4</mes:Long></mes:Stream></mes:Body>
  </mes:WLJMSMessage>
</JMSMessageExport>
