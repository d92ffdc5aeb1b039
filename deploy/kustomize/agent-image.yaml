# Makes an overlay's `images` also rewrite AGENT_IMAGE, the image that the controller gives to agents.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
