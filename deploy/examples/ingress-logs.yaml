apiVersion: v1
kind: Namespace
metadata:
  name: monitoring
---
# Syslog, over UDP and over TCP. One port number can serve both.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata:
  name: logs
  namespace: monitoring
spec:
  tailnetRef:
    name: corp
  allowFrom: [group:staff]
  exposes:
    - name: datagrams
      port: 514
      protocol: UDP
      backend:
        service: syslog
        port: 5514
    - name: streams
      port: 514
      # Each connection starts with a PROXY v2 header that has the caller's tailnet address.
      # The backend must expect it.
      proxyProtocol: true
      backend:
        service: syslog
        port: 5514
