<?xml version="1.0" encoding="UTF-8"?>
<process:Server xmi:version="2.0" xmlns:xmi="http://www.omg.org/XMI"
    xmlns:process="http://www.ibm.com/websphere/appserver/schemas/5.0/process.xmi" name="server1">
  <components xmi:type="applicationserver:ApplicationServer">
    <components xmi:type="applicationserver.ejbcontainer:EJBContainer">
      <services xmi:type="applicationserver.ejbcontainer.messagelistener:MessageListenerService">
        <listenerPorts name="OrdersPort" connectionFactoryJNDIName="jms/ShopFactory" destinationJNDIName="jms/Orders"
            maxSessions="4" maxRetries="2"/>
      </services>
    </components>
  </components>
</process:Server>
