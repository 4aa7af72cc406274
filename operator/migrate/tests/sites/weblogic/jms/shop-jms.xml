<?xml version="1.0" encoding="UTF-8"?>
<weblogic-jms xmlns="http://xmlns.oracle.com/weblogic/weblogic-jms">
  <quota name="Intake">
    <bytes-maximum>1073741824</bytes-maximum>
    <shared>true</shared>
  </quota>
  <template name="Careful">
    <delivery-params-overrides>
      <redelivery-delay>5000</redelivery-delay>
    </delivery-params-overrides>
    <delivery-failure-params>
      <error-destination>Errors</error-destination>
      <redelivery-limit>3</redelivery-limit>
    </delivery-failure-params>
  </template>
  <connection-factory name="ShopFactory">
    <jndi-name>jms/ShopFactory</jndi-name>
    <default-delivery-params>
      <send-timeout>2000</send-timeout>
    </default-delivery-params>
    <transaction-params>
      <xa-connection-factory-enabled>true</xa-connection-factory-enabled>
    </transaction-params>
  </connection-factory>
  <uniform-distributed-queue name="Orders">
    <template>Careful</template>
    <quota>Intake</quota>
    <jndi-name>jms/Orders</jndi-name>
  </uniform-distributed-queue>
  <queue name="Shipments">
    <delivery-failure-params>
      <redelivery-limit>-1</redelivery-limit>
    </delivery-failure-params>
    <jndi-name>jms/Shipments</jndi-name>
  </queue>
  <queue name="Errors">
    <jndi-name>jms.Errors</jndi-name>
  </queue>
  <topic name="Prices">
    <jndi-name>jms/Prices</jndi-name>
  </topic>
</weblogic-jms>
