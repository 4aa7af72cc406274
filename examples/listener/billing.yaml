# Delivers each message of the queue `invoices` to an HTTP service, four at a time.
#   kubectl apply -f examples/listener
# The service here only logs what it gets. Replace it with your own: any 2xx reply acknowledges a message.
apiVersion: weir.dev/v1
kind: Broker
metadata:
  name: accounts
---
apiVersion: weir.dev/v1
kind: User
metadata:
  name: clerk
spec:
  brokerRef: {name: accounts}
  permissions:
    - address: invoices
      allow: [Send]
---
apiVersion: weir.dev/v1
kind: Queue
metadata:
  name: invoices
spec:
  brokerRef: {name: accounts}
  redelivery: {limit: 5, delay: 5s}
---
apiVersion: weir.dev/v1
kind: Listener
metadata:
  name: billing
spec:
  brokerRef: {name: accounts}
  source: {address: invoices}
  endpoint: {url: "http://billing/invoices", timeout: 10s}
  maxSessions: 4
---
apiVersion: v1
kind: Service
metadata:
  name: billing
spec:
  selector: {app: billing}
  ports:
    - {port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
spec:
  replicas: 2
  selector:
    matchLabels: {app: billing}
  template:
    metadata:
      labels: {app: billing}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: billing
          image: docker.io/library/python:3-slim
          command: [python3, -u, -c]
          args:
            - |
              from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

              class Billing(BaseHTTPRequestHandler):
                  protocol_version = "HTTP/1.1"

                  def do_POST(self):
                      body = self.rfile.read(int(self.headers["Content-Length"]))
                      self.log_message("event %s: %s", self.headers["ce-id"], body.decode(errors="replace"))
                      self.send_response(204)
                      self.end_headers()

              ThreadingHTTPServer(("", 8000), Billing).serve_forever()
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
