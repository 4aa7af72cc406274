apiVersion: v2
name: weir
description: An operator for AMQP 1.0 and JMS messaging, with its own broker
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [amqp, jms, messaging, queue]
