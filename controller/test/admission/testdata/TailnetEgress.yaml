apiVersion: tsunaro.io/v1alpha1
kind: TailnetEgress
metadata: {name: office, namespace: default}
spec:
  tailnetRef: {name: corp}
  tag: tag:office
  hostname: office
  image: agent:1.2
  resources:
    limits: {memory: 128Mi}
    requests: {cpu: 10m}
  consumerNamespaces: [shop]
  targets:
    - {name: db, address: 10.20.0.5, port: 5432, aliases: [db.office.example.com]}
    - {name: nas, address: nas.example.com, port: 445}
