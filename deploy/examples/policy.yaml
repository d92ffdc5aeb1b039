# The part of the policy that is kept by hand. Tailmoor adds the tags, grants and route approvers
# that the other objects imply, and removes nothing.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tailnet-policy
  namespace: tailnet-system
data:
  policy: |
    {
      "groups": {
        "group:admins": ["admin@"],
        // The demo joins as demo@.
        "group:staff": ["admin@", "demo@"],
      },
      // The tags of ingresses, egresses and gateways need no line here.
      "tagOwners": {
        "tag:ci": ["group:admins"],
        "tag:fabric": ["group:admins"],
        "tag:warehouse-router": ["group:admins"],
      },
      "hosts": {
        "office": "198.51.100.0/24",
        "warehouse": "203.0.113.0/24",
        "warehouse-v6": "2001:db8:20::/64",
      },
      // To Headscale, a policy with neither "grants" nor "acls" is allow-all, and Tailmoor
      // refuses it as a base. "grants": [] denies everything that no object asks for.
      "grants": [
        // A site gets its routes approved, but lets nobody in. That is said here.
        {"src": ["group:staff"], "dst": ["office", "warehouse", "warehouse-v6"], "ip": ["tcp:80"]},
        {"src": ["group:admins"], "dst": ["office", "warehouse", "warehouse-v6"], "ip": ["*"]},
      ],
    }
