# Node ports would be open past the tailnet.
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
  allocateLoadBalancerNodePorts: true
  ports: [{name: ssh, port: 22}]
