# The other direction: Pods reach hosts on the tailnet, each through an ordinary Service.
# Only an admin can write one, because it lives in the controller's namespace.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetEgress
metadata:
  name: warehouse
  namespace: tailnet-system
spec:
  tailnetRef:
    name: corp
  # The agent refuses the Pods of all other namespaces.
  consumerNamespaces: [shop-dev]
  targets:
    # Pods connect to stock-db.tailnet-system.svc:5432. The policy gets a grant for just this
    # address and port.
    - name: stock-db
      address: 203.0.113.10
      port: 5432
      # A further name for the Service, through the hosts ConfigMap or the gateway's DNS.
      aliases: [stock-db.ts.example.com]
    # Datagrams, through a UDP Service.
    - name: scanner-snmp
      address: 203.0.113.30
      port: 161
      protocol: UDP
