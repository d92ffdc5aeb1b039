# One port number has both protocols.
apiVersion: v1
kind: Service
metadata:
  name: ssh
  namespace: a
  annotations:
    tsunaro.io/allow-from: group:staff
spec:
  type: LoadBalancer
  loadBalancerClass: tsunaro.io/ingress
  allocateLoadBalancerNodePorts: false
  ports: [{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}]
