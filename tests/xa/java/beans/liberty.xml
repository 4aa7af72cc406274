<!-- This is added to the example's server.xml. -->
<server>
  <jmsQueue id="pairs" jndiName="pairs"><properties.weir address="pairs"/></jmsQueue>
  <jmsTopic id="prices" jndiName="prices"><properties.weir address="prices"/></jmsTopic>
  <jmsActivationSpec id="beans/Splitter"><properties.weir/></jmsActivationSpec>
  <jmsActivationSpec id="beans/Ticker"><properties.weir/></jmsActivationSpec>
  <ejbApplication location="beans.jar"/>
</server>
