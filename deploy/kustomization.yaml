# The chart with its default values, and its namespace. Use it as a base; see docs/start/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds/tsunaro.io_tailnetegresses.yaml
  - crds/tsunaro.io_tailnetgateways.yaml
  - crds/tsunaro.io_tailnetgrants.yaml
  - crds/tsunaro.io_tailnetingresses.yaml
  - crds/tsunaro.io_tailnets.yaml
  - crds/tsunaro.io_tailnetsites.yaml
  - kustomize/namespace.yaml
  - kustomize/controller.yaml
configurations:
  - kustomize/agent-image.yaml
