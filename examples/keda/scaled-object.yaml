# Scales the Deployment `order-worker` on the depth of `orders`: one replica for each 100 messages, up to 20.
# It needs KEDA, and a Prometheus that scrapes the broker through the chart's PodMonitor.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: order-worker
spec:
  scaleTargetRef: {name: order-worker}
  minReplicaCount: 0
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        # Messages that consumers hold count too, or prefetching would hide the backlog and busy workers would be
        # stopped. Delayed, paused and held messages do not, since no worker could take them.
        query: >-
          sum(weir_destination_messages_by_state{namespace="default", broker="main", destination="orders", state=~"visible|receive"})
        threshold: "100"
        # A broker that is not being scraped is not an empty queue.
        ignoreNullValues: "false"
